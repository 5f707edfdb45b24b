# For task=numbering.
_target_: dentseg.methods.networks.numbering.unet.NumberingUNet
name: instance-${decoder.name}-${encoder.name}
instances: true
encoder: ${encoder}
decoder: ${decoder}
recipe: ${training}
views: ${views}
refine: ${refine}
validation: ${validation}
trainer: ${trainer}
callbacks: ${callbacks}

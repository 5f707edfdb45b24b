_target_: dentseg.methods.networks.unet.UNet
name: ${decoder.name}-${encoder.name}
encoder: ${encoder}
decoder: ${decoder}
recipe: ${training}
views: ${views}
refine: ${refine}

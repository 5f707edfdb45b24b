# @package method
# A class a pixel: the plain baseline.
_target_: dentseg.methods.networks.numbering.unet.NumberingUNet
instances: false

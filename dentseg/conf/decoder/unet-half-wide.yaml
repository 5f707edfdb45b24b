# Ends at half resolution, with enough channels to tell the teeth apart.
name: unet-half-wide
architecture: unet
channels: [128, 64, 32, 32]

# Four stages, so it ends at half resolution.
name: unet-half
architecture: unet
channels: [64, 48, 32, 16]

name: unet
architecture: unet
channels: [256, 128, 64, 32, 16]

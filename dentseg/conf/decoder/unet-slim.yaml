name: unet-slim
architecture: unet
channels: [64, 48, 32, 16, 16]

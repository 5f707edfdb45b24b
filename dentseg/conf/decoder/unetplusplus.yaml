name: unetplusplus
architecture: unetplusplus
channels: [256, 128, 64, 32, 16]

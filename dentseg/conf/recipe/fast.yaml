# @package _global_
defaults:
  - override /decoder: unet-half

epochs: 17
batch_size: 4
lr: 8.0e-3
weight_decay: 0.01
schedule: one-cycle
width: 384
height: 192

refine:
  zoom: true
  freeze: ${encoder.pretrained}
  muon: true

views:
  varied:
    - {name: HorizontalFlip, p: 0.5}
    - name: Affine
      scale: [0.85, 1.08]
      rotate: [-3, 3]
      translate_percent: [-0.03, 0.03]
      mask_interpolation: 1    # bilinear, like the image
      border_mode: 1           # repeats the edge
      p: 0.5
    # The rest stand in for other devices' tone, sharpness and noise.
    - {name: CLAHE, clip_limit: [1, 4], tile_grid_size: [8, 4], p: 0.3}
    - {name: RandomGamma, gamma_limit: [60, 165], p: 0.6}
    - {name: RandomBrightnessContrast, brightness_limit: 0.15, contrast_limit: 0.25, p: 0.4}
    - {name: Sharpen, p: 0.15}
    - {name: GaussianBlur, sigma_limit: [0.4, 1.0], p: 0.1}
    - {name: GaussNoise, std_range: [0.01, 0.04], p: 0.15}

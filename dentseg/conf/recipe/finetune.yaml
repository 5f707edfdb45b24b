# @package _global_
# For init=MODEL, which also gives the encoder, the decoder, the input size and the zoom.
defaults:
  - fast
  - _self_

epochs: 5
epoch_size: 60
lr: 4.0e-3

refine:
  freeze: true
  soft_masks: true
  mirror: null         # as the parent's

# The images come from the device that the model is for, so they are varied less.
views:
  varied:
    - {name: HorizontalFlip, p: 0.5}
    - name: Affine
      scale: [0.9, 1.08]
      rotate: [-3, 3]
      translate_percent: [-0.03, 0.03]
      mask_interpolation: 1
      border_mode: 1
      p: 0.7
    - {name: RandomGamma, gamma_limit: [75, 130], p: 0.5}

# @package _global_
# The default of task=numbering.
defaults:
  - fast
  - override /decoder: unet-half-wide
  - _self_

epochs: 34
width: 512             # outlines between teeth need more detail across than down
height: 192

refine:
  soft_masks: true
  mirror: true

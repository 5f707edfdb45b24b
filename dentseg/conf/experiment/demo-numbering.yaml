# @package _global_
# One fold of a small numbering network and the floor, for two CPU cores.
defaults:
  - override /encoder: mobilenetv3-small
  - override /task: numbering

epochs: 20
width: 320
height: 160
refine:
  freeze: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: atlas,instance-unet

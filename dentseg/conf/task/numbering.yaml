# @package _global_
defaults:
  - override /recipe: numbering
  - override /method: instance-unet

task:
  _target_: dentseg.tasks.numbering.ToothNumbering
  name: numbering

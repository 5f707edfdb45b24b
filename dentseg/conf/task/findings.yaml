# @package _global_
defaults:
  - override /method: transfer

task:
  _target_: dentseg.tasks.findings.FindingsTask
  name: findings
features: glcm

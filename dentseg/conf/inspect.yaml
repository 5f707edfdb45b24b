# For `dentseg check` and `dentseg cost`.
defaults:
  - _self_
  - train

output: null

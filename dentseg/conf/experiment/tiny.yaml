# @package _global_
# Under 1 GMAC for both passes.
defaults:
  - override /encoder: mobilenetv3-small
  - override /recipe: fast

epochs: 30
width: 448
height: 224
refine:
  freeze: false

# @package _global_
# The most Dice found within the operations and the training time of the paper's B0.
defaults:
  - override /recipe: fast

epochs: 54
width: 576
height: 256            # a dentition is over twice as wide as high

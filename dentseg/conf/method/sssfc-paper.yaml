# With the paper's own rule: the brightest cluster is tooth.
defaults:
  - sssfc-otsu
  - _self_

name: sssfc-paper
rule: brightest

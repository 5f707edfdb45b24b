# With the paper's own rule: the brightest cluster is tooth.
defaults:
  - esfcm-otsu
  - _self_

name: esfcm-paper
rule: brightest

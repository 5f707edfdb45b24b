# With the paper's own rule: the brightest cluster is tooth.
defaults:
  - ssfcmbp-otsu
  - _self_

name: ssfcmbp-paper
rule: brightest

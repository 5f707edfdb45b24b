# @package _global_
# The restoration paper's six methods, the floor, and a pretrained backbone.
defaults:
  - override /task: restorations

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: majority,knn,svm,tree,forest,hgwo-pso-svm,cnn,transfer
      fold: range(${folds})

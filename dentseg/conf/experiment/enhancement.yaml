# @package _global_
# What each of the restoration paper's steps of enhancement is worth.
defaults:
  - override /task: restorations
  - override /method: svm

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      enhance.contrast: 1,1.2
      enhance.equalise: false,true
      enhance.clahe: false,true
      fold: range(${folds})

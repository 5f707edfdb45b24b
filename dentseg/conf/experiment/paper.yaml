# @package _global_
# The U-Net paper's benchmark: ten encoders on five folds.
encoder:
  source: smp

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      encoder: mobilenetv3-small,efficientnet-b0,resnet18,efficientnet-b4,densenet121,densenet169,resnet50,densenet201,efficientnet-b7,resnet152
      fold: range(${folds})

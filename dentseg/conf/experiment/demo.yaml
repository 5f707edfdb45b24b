# @package _global_
# Small enough for two CPU cores: three encoders and two baselines on five folds.
epochs: 4
batch_size: 4
lr: 3.0e-3
schedule: one-cycle
width: 192
height: 96
data:
  phantoms: 20

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: atlas,kmeans,unet
      encoder: mobilenetv3-small,efficientnet-b0,resnet18
      fold: range(${folds})

# @package _global_
# Yalım et al., Diagnostics 2026, doi:10.3390/diagnostics16020336
epochs: 25
batch_size: 16
lr: 1.0e-3
weight_decay: 0.01     # the paper gives none; this is PyTorch's default
schedule: constant
width: 512
height: 256

# Albumentations pipelines. An epoch shows each training image once through each.
views:
  as_is: []
  mirrored:
    - {name: HorizontalFlip, p: 1.0}
  upside_down:
    - {name: VerticalFlip, p: 1.0}

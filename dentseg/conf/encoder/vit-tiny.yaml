# For method=transfer.
name: vit-tiny
timm: vit_tiny_patch16_224.augreg_in21k_ft_in1k
smp: null
max_lr: 1.0e-4

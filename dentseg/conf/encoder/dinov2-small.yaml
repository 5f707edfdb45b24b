# A vision transformer, for method=transfer. It has one scale, so no U-Net takes it.
name: dinov2-small
timm: vit_small_patch14_dinov2.lvd142m
smp: null
max_lr: 3.0e-5

name: convnext-tiny
timm: convnext_tiny.fb_in1k
smp: null
max_lr: 1.0e-3

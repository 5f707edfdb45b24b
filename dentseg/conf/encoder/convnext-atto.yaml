name: convnext-atto
timm: convnext_atto.d2_in1k
smp: null
max_lr: 1.0e-3

# A pyramid vision transformer, which takes any input size.
name: pvt-v2-b0
timm: pvt_v2_b0.in1k
smp: null
max_lr: 1.0e-4

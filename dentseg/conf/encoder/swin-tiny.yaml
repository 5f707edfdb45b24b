name: swin-tiny
timm: swin_tiny_patch4_window7_224.ms_in1k
smp: null
max_lr: 1.0e-4
options:
  strict_img_size: false

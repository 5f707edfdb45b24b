name: mobilenetv4-small
timm: mobilenetv4_conv_small.e2400_r224_in1k
smp: null

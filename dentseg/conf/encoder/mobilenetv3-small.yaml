# The paper's parameters and GFLOPs are those of the 0.75 width.
name: mobilenetv3-small
timm: mobilenetv3_small_075
smp: null

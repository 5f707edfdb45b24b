name: densenet121
timm: densenet121
smp: densenet121

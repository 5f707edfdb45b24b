name: densenet169
timm: densenet169
smp: densenet169

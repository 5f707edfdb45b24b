name: densenet201
timm: densenet201
smp: densenet201

name: resnet152
timm: resnet152
smp: resnet152

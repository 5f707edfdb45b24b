name: resnet18
timm: resnet18
smp: resnet18

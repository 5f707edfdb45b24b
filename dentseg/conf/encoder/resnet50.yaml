name: resnet50
timm: resnet50
smp: resnet50

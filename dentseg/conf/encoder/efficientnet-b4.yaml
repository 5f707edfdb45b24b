name: efficientnet-b4
timm: efficientnet_b4
smp: efficientnet-b4

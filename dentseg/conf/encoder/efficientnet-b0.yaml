name: efficientnet-b0
timm: efficientnet_b0
smp: efficientnet-b0

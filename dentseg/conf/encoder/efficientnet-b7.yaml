name: efficientnet-b7
timm: tf_efficientnet_b7.ra_in1k  # timm's default weights also saw JFT-300M
smp: efficientnet-b7

# @package _global_
epochs: 15
batch_size: 8
lr: 1.0e-3
weight_decay: 0.01
schedule: one-cycle
width: 512
height: 256

method:
  _target_: dentseg.methods.networks.classifiers.Transfer
  name: transfer-${encoder.name}
  encoder:             # always timm's, whatever encoder.source says
    name: ${encoder.name}
    timm: ${encoder.timm}
    pretrained: ${encoder.pretrained}
    max_lr: ${oc.select:encoder.max_lr,null}
    options: ${oc.select:encoder.options,{}}
  recipe: ${training}
  validation: ${validation}
  trainer: ${trainer}
  callbacks: ${callbacks}
  class_weights: false
  smoothing: 0.1
  views:
    varied:
      - {name: HorizontalFlip, p: 0.5}
      - {name: Affine, scale: [0.95, 1.2], rotate: [-4, 4], translate_percent: [-0.04, 0.04], p: 0.8}
      - {name: RandomGamma, gamma_limit: [80, 125], p: 0.5}

# @package _global_
epochs: 50
batch_size: 32
lr: 1.0e-4
weight_decay: 0.0      # which makes AdamW the paper's Adam
schedule: constant
width: 224
height: 224

method:
  _target_: dentseg.methods.networks.classifiers.PaperCnn
  name: cnn
  recipe: ${training}
  validation: ${validation}
  trainer: ${trainer}
  callbacks: ${callbacks}
  class_weights: ${class_weights}
  patience: 5
  warm_up: 30          # epochs before it may stop
  views:
    varied:
      - {name: HorizontalFlip, p: 0.5}
      - {name: Rotate, limit: 10, p: 1.0}
      - {name: MultiplicativeNoise, multiplier: [0.85, 1.15], p: 1.0}

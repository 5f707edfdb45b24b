# Later entries win: a method may set its own lr, and a task its own method.
defaults:
  - _self_
  - encoder: efficientnet-b0
  - decoder: unet
  - recipe: paper
  - trainer: default
  - callbacks: null
  - method: unet
  - task: teeth
  - optional for_task: ${task}-${method}  # a method's form for one task
  - logger: null
  - experiment: null

data:
  root: ${oc.env:DENTSEG_DATA,null}  # a folder, or several as [A,B]
  sources: {}          # one folder's own rules, as in data.sources.A.teeth_labels
  name: null           # the folder's name, unless set
  split_seed: 0
  own_split: true      # follow a fold column or splits_final.json, if there is one
  split: null          # an earlier benchmark's folder or its split.csv, to keep those folds
  fold_by: null        # source, or a column of labels.csv: each value is left out in turn
  fraction: 1          # of the training patients
  subset: null         # the parts of a published split to read, such as [train,valid]
  exclude: []          # case names
  teeth_labels: null   # which of the masks' labels are teeth; * matches any text
  ignore_labels: null  # labels whose pixels are not scored
  regions: null        # a class of task=regions, or a finding, for each PATTERN or NAME=PATTERN
  mirror_pairs: null   # FIRST:SECOND, for classes that swap in a mirror
  notation: null       # for task=numbering: fdi, unless set to universal
  swap_quadrants: null # such as [3,4], for labels that have those two the wrong way round
  invert_masks: false
  accept_predictions: false  # take what `predict` wrote as truth, also where nobody has edited it
  review: null         # the download of review.html, unless it lies in the folder
  bit_depth: null      # the sensor's, for 16-bit files; told from the set, unless set
  patient_column: null # of labels.csv, or none; told from its title, unless set
  patient_folders: null  # whether each folder of images is a patient; told from them, unless set
  same_patients: null  # whether equal patient ids in two folders are the same people
  keep_columns: null   # of labels.csv, to store for subgroups although they may be personal
  layout: null         # your own function from a folder to its cases
  phantoms: 40         # how many to draw when there is no root

fold: 0
folds: 5
seed: 0
runs: runs
init: null             # a trained model to start from

encoder:
  source: timm
  pretrained: true

refine:                # for method=unet and instance-unet
  soft_masks: false
  edge_weight: 0
  weight_average: 0
  mirror: false
  zoom: false
  freeze: false
  muon: false
  ectopic_teeth: false

# For the classifiers on features; a task sets its paper's.
features: glcm
enhance:               # before features=glcm
  contrast: 1
  equalise: true
  clahe: true
selection: none        # pca, pca-10, forest or chi2
class_weights: false

validation: 0          # the share of the training cases that a network holds out
callbacks: {}
epoch_size: 0          # a smaller training set is repeated to about this many images an epoch
accumulate: 1
precision: auto        # bf16, fp16 or fp32
devices: 1             # that share one model

# What a network method receives; the recipe and the command line set the values.
training:
  epochs: ${epochs}
  batch_size: ${batch_size}
  lr: ${lr}
  width: ${width}
  height: ${height}
  weight_decay: ${weight_decay}
  schedule: ${schedule}
  epoch_size: ${epoch_size}
  accumulate: ${accumulate}
  precision: ${precision}
  devices: ${devices}

# These do not make another model.
device: auto
workers: auto
compile: auto
cuda_graphs: auto
loggers: {}
jobs: 1                # at once, sharing the CPU's cores
per_gpu: null          # jobs at once on every GPU, or auto

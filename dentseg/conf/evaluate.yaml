runs: runs
output: null            # <runs>/report, unless set
metric: null            # the task's headline, unless set
margin: 0.005
subgroups: null         # columns of labels.csv; all with 2 to 8 values, unless set
radiographs: true
notation: fdi           # or universal, for the tooth numbers in a report

scores: null            # a table of your own, instead of records
higher_is_better: true  # in that table

model: null             # a fold, a model's folder or a bundle, to score alone on test.root
test:                   # an external test set to score the finished models on
  root: null
  name: null
  subset: null          # the parts of a published split to read
  exclude: []
  teeth_labels: null
  ignore_labels: null   # labels whose pixels are not scored
  regions: null         # as in training, unless set
  notation: null
  swap_quadrants: null
  invert_masks: false
  accept_predictions: false
  review: null         # the download of review.html, unless it lies in the folder
  bit_depth: null
  patient_column: null
  patient_folders: null
  same_patients: null   # whether patient ids that the training data has too are the same people
  keep_columns: null
  layout: null
device: auto
cuda_graphs: auto
trust: null

"""What `--help` prints. A command's first line is its summary."""

COMMANDS = {
    "train": """Fit and score one fold, or a sweep of them.

  dentseg train encoder=efficientnet-b0 fold=2 data.root=DIR
  dentseg train -m encoder=resnet18,efficientnet-b0 fold=0,1,2,3,4
  dentseg train experiment=paper per_gpu=auto

  data.root=DIR     the data; else $DENTSEG_DATA; else synthetic phantoms
  data.root=[A,B]   several folders; data.sources.A.NAME= sets a rule for one of them
  data.fold_by=     source, or a column of labels.csv: leave one clinic or device out at a time
  data.subset=      the parts of a published split to read, such as [train,valid]
  data.split=PATH   keep the folds of an earlier benchmark
  data.review=FILE  train on the cases that were accepted in review.html
  data.fraction=    train on that share of the patients
  init=MODEL recipe=finetune                  start from a trained model
  task=             teeth, regions, numbering, restorations, findings, caries
  data.regions=[PATTERN,NAME=PATTERN]         the classes of task=regions, or numbering's findings
  data.notation=universal data.swap_quadrants=[3,4]   how the labels number the teeth
  method=           unet, instance-unet, atlas, kmeans, ... or svm, cnn, transfer, ...
  encoder=          resnet18, efficientnet-b0, densenet121, mobilenetv3-small, ...
  decoder=          unet, unet-slim, unet-half, unetplusplus, fpn, deeplabv3plus, ...
  recipe=           paper, fast, numbering, finetune
  epochs= batch_size= lr= width= height=      instead of the recipe's
  refine.NAME=      soft_masks, edge_weight, weight_average, mirror, zoom, freeze, muon,
                    ectopic_teeth
  validation=0.1    hold out that share of the training patients, for val_loss and val_dice
  callbacks=        early_stopping, model_checkpoint, lr_monitor, or a [list] of them
  trainer.NAME=     Lightning's, such as gradient_clip_val
  fold=0 folds=5    fold=all fits on every case
  experiment=       demo, demo-numbering, paper, clustering, restorations, enhancement, caries;
                    tiny, best
  runs=DIR          where records go; finished folds are skipped
  per_gpu=N jobs=N  jobs at once: on every GPU, or on the CPU; per_gpu=auto chooses N
  cuda_graphs=      auto, true or false: replay each step on a GPU as one CUDA graph
  -m                sweep over comma-separated values
  --config-dir DIR  your own YAML files
  --cfg job         print every setting, and stop""",
    "evaluate": """Compare what has finished, and write the report.

  dentseg evaluate [runs=DIR] [output=DIR]
  dentseg evaluate test.root=DIR               also score the models on an external test set
  dentseg evaluate model=PATH test.root=DIR    score one fold, ensemble or bundle, or [several]
  dentseg evaluate scores=TABLE.csv output=DIR   one row a model, one column a fold

  metric=           what is ranked; the task's first score by default
  margin=0.005      how much worse the cheap choice may be
  subgroups=[a,b]   columns of labels.csv; by default, all with few values
  test.subset=test  that part of a published split
  test.ignore_labels=[PATTERN]   labels whose pixels are not scored
  radiographs=false for passing on: no pictures of cases, and neutral case ids
  notation=universal  for the tooth numbers in the report, instead of FDI
  trust=PACKAGE     allow your own package's methods and tasks, for test.root""",
    "check": """Read a data folder and say what is wrong with it.

  dentseg check data.root=DIR [task=teeth] [output=DIR]""",
    "doctor": """Check this computer for a train command, and estimate a fold's time.

  dentseg doctor
  dentseg doctor experiment=paper per_gpu=2 data.root=DIR

  Takes the settings of `train`. It trains a few steps, downloads nothing and leaves no record.""",
    "cost": """Count a network's parameters and operations. Needs no data and no download.

  dentseg cost encoder=NAME [encoder.source=smp] [width=512 height=256] [output=FILE.json]""",
    "status": """Show how far a sweep is, and the time left.

  dentseg status [runs=DIR]""",
    "stage": """Download the pretrained weights that a sweep needs, for an offline host.

  dentseg stage experiment=paper""",
    "predict": """Apply a model to a file or a folder.

  dentseg predict model=PATH input=FILE_OR_DIR output=DIR

  model=            a fold, a model's folder (its folds as an ensemble), an exported bundle,
                    or a clustering's name, such as kmeans
  mirror=true       average with the mirrored image's prediction
  check=false       predict every image, also one that would be rejected
  polygons=         coco or labelme
  probabilities=true  also write probability maps
  dicom_seg=true    a DICOM Segmentation for each DICOM input; it holds the patient's details
  review=false      no review.html
  bit_depth=12      the sensor's, for 16-bit files from another device than the training's
  notation=universal  for the tooth numbers, instead of FDI
  overlays=false    no overlays, and no drawn charts
  device=           auto, cpu, cuda, cuda:N or mps
  cuda_graphs=      auto, true or false: replay a network on a GPU as a CUDA graph
  trust=PACKAGE     allow a method or a task from your own package""",
    "export": """Write a bundle that predicts without PyTorch, with its model card.

  dentseg export model=PATH output=DIR

  int8=true         quantise, if that is faster here
  trust=PACKAGE     allow a method or a task from your own package""",
}


def overview() -> str:
    """A line for each command."""
    lines = [f"  {name:10}{text.splitlines()[0]}" for name, text in COMMANDS.items()]
    return "\n".join(
        ["dentseg COMMAND [setting=value ...]", "", *lines, "", "dentseg COMMAND --help says more."]
    )

# @package loggers.wandb
_target_: pytorch_lightning.loggers.WandbLogger
project: dentseg
name: <fold>           # replaced by model/seed/fold
save_dir: ${runs}

# @package loggers.mlflow
_target_: pytorch_lightning.loggers.MLFlowLogger
experiment_name: dentseg
run_name: <fold>       # replaced by model/seed/fold
tracking_uri: ${oc.env:MLFLOW_TRACKING_URI,sqlite:///mlflow.db}

"""TensorBoard, and the loggers that the `logger` setting names."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytorch_lightning.loggers import Logger, TensorBoardLogger, WandbLogger

from dentseg.errors import UserError
from dentseg.imports import import_object
from dentseg.methods.base import Run
from dentseg.runs.writing import FoldFolder


@contextmanager
def fold_loggers(run: Run) -> Iterator[list[Logger]]:
    """Those of one fold. Lightning leaves a W&B run open, and the next fold would join it."""
    loggers: list[Logger] = [
        TensorBoardLogger(run.folder, "", "tensorboard", default_hp_metric=False)
    ]
    title, failed = FoldFolder(run.folder).title, True
    for settings in run.loggers:
        arguments = {key: title if value == "<fold>" else value for key, value in settings.items()}
        try:
            loggers.append(import_object(arguments.pop("_target_"))(**arguments))
        except (KeyError, TypeError) as error:
            raise UserError(
                f"A logger needs a _target_ and that class's arguments: {error}"
            ) from error
        except ModuleNotFoundError as error:
            raise UserError(f"The logger is not installed. {error}") from error
    try:
        yield loggers
        failed = False
    finally:
        for logger in loggers:
            # Not `experiment`, which would start a run that never began.
            if isinstance(logger, WandbLogger) and logger._experiment is not None:
                logger._experiment.finish(exit_code=int(failed))

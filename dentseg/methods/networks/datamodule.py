"""Batches from the cache, the same for a seed whatever the workers or restarts."""

import math
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from dentseg.methods.networks.datasets import AugmentedDataset
from dentseg.parallel import START_METHOD


@dataclass
class HostBatch:
    """NumPy arrays travel from workers by pipe, so Docker's 64 MB of shared memory is no limit."""

    images: Any
    targets: Any

    @classmethod
    def collate(cls, samples: list[tuple[np.ndarray, np.ndarray]]) -> "HostBatch":
        images, targets = zip(*samples, strict=True)
        return cls(np.stack(images), np.stack(targets))

    def pin_memory(self) -> "HostBatch":
        parts = (self.images, self.targets)
        return HostBatch(*(torch.as_tensor(part).pin_memory() for part in parts))


class RadiographDataModule(pl.LightningDataModule):
    """The training folds, of which `validation` is a held-out part. It never has the scored fold.

    A batch is (images, targets): 8-bit grey, and either coverage by class or class numbers.
    """

    def __init__(
        self,
        training: AugmentedDataset,
        validation: AugmentedDataset | None,
        batch_size: int,
        workers: int = 0,
        pad_last_batch: bool = False,
    ) -> None:
        """`pad_last_batch` repeats a sample where an epoch would end in a batch of one."""
        super().__init__()
        self.training, self.validation = training, validation
        self.batch_size, self.workers, self.pad_last_batch = batch_size, workers, pad_last_batch

    @property
    def batches_an_epoch(self) -> int:
        return math.ceil(len(self.training) / self.batch_size)

    def prepare_data(self) -> None:
        """Fill the cache on all cores, so that no epoch decodes a file."""
        for dataset in filter(None, (self.training, self.validation)):
            for _ in dataset.all_resized():
                pass

    def train_dataloader(self) -> DataLoader[Any]:
        """One for all epochs, so that its workers start once."""
        return self._loader(self.training, _EpochSampler(self))

    def epoch_keys(self) -> list[tuple[int, int]]:
        """This rank's samples of the epoch that starts now."""
        trainer = self.trainer
        epoch, rank, ranks = (
            (epochs_done(trainer), trainer.global_rank, trainer.world_size)
            if trainer
            else (0, 0, 1)
        )
        order = np.random.default_rng([self.training.seed, epoch]).permutation(len(self.training))
        # Ranks must take the same number of steps, so the first few samples may come twice.
        share = np.resize(order, len(order) + -len(order) % ranks)[rank::ranks].tolist()
        if self.pad_last_batch and len(share) % (self.batch_size // ranks) == 1:
            share.append(share[0])
        return [(epoch, position) for position in share]

    def val_dataloader(self) -> DataLoader[Any] | list[Any]:
        """Every rank takes all cases, since an uneven share would count some twice."""
        data = self.validation
        return self._loader(data, [(0, position) for position in range(len(data))]) if data else []

    def transfer_batch_to_device(
        self, batch: HostBatch, device: torch.device, dataloader_idx: int
    ) -> tuple[Tensor, ...]:
        parts = (batch.images, batch.targets)
        return tuple(torch.as_tensor(part).to(device, non_blocking=True) for part in parts)

    def _loader(self, data: AugmentedDataset, keys: Iterable[tuple[int, int]]) -> DataLoader[Any]:
        trainer = self.trainer
        batch_size = self.batch_size // (trainer.world_size if trainer else 1)
        return DataLoader(
            data,
            batch_size,
            sampler=keys,
            num_workers=min(self.workers, math.ceil(len(data) / batch_size)),
            collate_fn=HostBatch.collate,
            pin_memory=bool(trainer and trainer.strategy.root_device.type == "cuda"),
            generator=torch.Generator(),  # or starting the loader would move dropout's stream
            worker_init_fn=_start_worker,
            persistent_workers=self.workers > 0,
            multiprocessing_context=START_METHOD if self.workers else None,
        )


@dataclass(frozen=True)
class _EpochSampler:
    data: RadiographDataModule

    def __len__(self) -> int:
        return len(self.data.epoch_keys())

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return iter(self.data.epoch_keys())


def epochs_done(trainer: pl.Trainer) -> int:
    """Unlike `current_epoch` in some Lightning versions, this is right just after a restart."""
    epochs: Any = trainer.fit_loop.epoch_progress.current
    return int(epochs.processed)


def _start_worker(_worker: int) -> None:
    cv2.setNumThreads(0)
    if sys.platform == "linux":
        signals = {signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        threading.Thread(target=_obey_parent_only, args=[signals], daemon=True).start()


def _obey_parent_only(signals: set[int]) -> None:
    """Slurm signals every process of a job. A dead worker would turn that stop into a failure."""
    while signal.sigwaitinfo(signals).si_pid != os.getppid():
        pass
    os._exit(0)

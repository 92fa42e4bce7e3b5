"""Running the task on Lightning."""

import logging
import math
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from torch.utils.data import DataLoader

from rsisod.inference.devices import allowed_cores
from rsisod.models.alnet import ALNet
from rsisod.models.base import Network
from rsisod.progress import Reporter
from rsisod.training.allocator import keeping_freed_memory
from rsisod.training.config import Config
from rsisod.training.folder import RunFolder
from rsisod.training.monitor import Monitor
from rsisod.training.precision import has_fast_bfloat16
from rsisod.training.samples import SampleSource, SampleStream, StreamSampler, to_tensors
from rsisod.training.targets import Sample
from rsisod.training.task import SaliencyTask

FORKS = sys.platform == "linux"  # Windows cannot fork, and on macOS it is not safe.


def create_task(
    network: Network, teacher: Network | None, source: SampleSource, config: Config
) -> SaliencyTask:
    """Return the task, with the number of steps that its epochs make on `source`."""
    total_steps = config.epochs * _epoch_steps(source, config) if config.epochs else None
    return SaliencyTask(network, source.channels, config, total_steps, teacher)


def fit(
    task: SaliencyTask,
    source: SampleSource,
    held_out: Sequence[Sample],
    folder: RunFolder,
    accelerator: str,
    reporter: Reporter,
) -> None:
    """Train to the end, from the folder's checkpoint if it has one."""
    config = task.config
    step_samples = config.batch_size * config.devices
    epoch_steps = _epoch_steps(source, config)
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    memory = keeping_freed_memory() if accelerator == "cpu" else nullcontext()
    with warnings.catch_warnings(), _leaving_no_process_group(), memory:
        # Lightning's hints are for the author of a task, not for its user.
        warnings.filterwarnings("ignore", module="lightning")
        trainer = _trainer(
            task.network,
            config,
            accelerator,
            epoch_steps,
            Monitor(task, folder, epoch_steps, reporter),
        )
        numbers = StreamSampler(
            lambda: trainer.global_step * step_samples + trainer.global_rank, config.devices
        )
        workers = _workers(config, accelerator)
        training = DataLoader(
            SampleStream(source, config.seed),
            config.batch_size,
            sampler=numbers,
            num_workers=workers,
            # Only forked workers share the decoded pictures, and Python 3.14 must be told to fork.
            multiprocessing_context="fork" if workers and FORKS else None,
            pin_memory=accelerator == "cuda",
        )
        validation: DataLoader[Any] = DataLoader(
            held_out,  # type: ignore[arg-type]
            config.batch_size,
            collate_fn=lambda samples: [to_tensors(sample) for sample in samples],
        )
        checkpoint = folder.checkpoint if folder.checkpoint.exists() else None
        trainer.fit(task, training, validation, ckpt_path=checkpoint, weights_only=True)


@contextmanager
def _leaving_no_process_group() -> Iterator[None]:
    """Undo what Lightning sets up for several devices, so that the next stage starts its own."""
    environment = dict(os.environ)
    try:
        yield
    finally:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]


def _epoch_steps(source: SampleSource, config: Config) -> int:
    return math.ceil(len(source) * config.repeats / (config.batch_size * config.devices))


def _trainer(
    network: Network, config: Config, accelerator: str, epoch_steps: int, monitor: Monitor
) -> Trainer:
    """Set up one endless Lightning epoch, so that a resume can start at any step."""
    precision: Any = "16-mixed" if accelerator == "cuda" else "32-true"
    if (accelerator == "cuda" or config.bfloat16) and has_fast_bfloat16(accelerator):
        precision = "bf16-mixed"
    # Some of smp's decoders leave stages of their encoder unused, and the loss for several
    # channels leaves FIPGNet's side outputs.
    strategy = "ddp" if isinstance(network, ALNet) else "ddp_find_unused_parameters_true"
    return Trainer(
        accelerator=accelerator,
        devices=config.devices,
        strategy=strategy if config.devices > 1 else "auto",
        # Naming the environment keeps Lightning from starting MPI to look for a cluster.
        plugins=[LightningEnvironment()],
        sync_batchnorm=accelerator == "cuda" and config.devices > 1,
        use_distributed_sampler=False,
        precision=precision,
        benchmark=accelerator == "cuda",
        gradient_clip_val=config.optimizer.clip,
        max_epochs=-1,
        val_check_interval=epoch_steps,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        callbacks=[monitor],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def can_preload(config: Config, accelerator: str) -> bool:
    """Tell whether decoded pictures would be held once, and not once more by each worker."""
    return FORKS or not _workers(config, accelerator)


def _workers(config: Config, accelerator: str) -> int:
    if config.workers is not None:
        return config.workers
    # On a CPU the network takes all the time, and every core.
    return 0 if accelerator == "cpu" else min(12, (allowed_cores() - 1) // config.devices)

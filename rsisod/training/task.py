"""The Lightning task. It knows networks and tensors, and no geography."""

import copy
import random
import time
from collections.abc import Sequence
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torch.nn import functional as F

from rsisod.errors import InputError
from rsisod.models.alnet import ALNet
from rsisod.models.base import Network, resize_like
from rsisod.models.metadata import Channel
from rsisod.training import mosaics
from rsisod.training.config import Config
from rsisod.training.losses import choose_loss
from rsisod.training.losses.distillation import Distillation
from rsisod.training.muon import Muon
from rsisod.training.optimization import (
    averaged_tensors,
    create_optimizer,
    freeze,
    rate_factor,
    update_average,
)
from rsisod.training.precision import keep_slow_layers_in_float32
from rsisod.training.validation import ValidationScores


class SaliencyTask(LightningModule):
    """Trains a network, its layers in the modes that they come in, until steps or time run out.

    Attributes:
        average: The running average of the network. It is what gets validated and saved.
        scores: The figures of the last validation.
    """

    def __init__(
        self,
        network: Network,
        channels: Sequence[Channel],
        config: Config,
        total_steps: int | None,
        teacher: Network | None,
    ) -> None:
        super().__init__()
        freeze(network, config.optimizer.frozen)
        self.config, self.total_steps = config, total_steps
        self.channels = channels
        self.network = network.to(memory_format=torch.channels_last)
        self.average: Network = copy.deepcopy(self.network).requires_grad_(False).eval()
        self.distillation = None
        if teacher is not None:
            if not (isinstance(network, ALNet) and isinstance(teacher, ALNet)):
                raise InputError("config teacher: both the teacher and the model must be ALNets")
            if teacher.head.out_channels != len(channels):
                raise InputError("config teacher: it must have the model's channels")
            self.distillation = Distillation(network, teacher)
        self._criterion = choose_loss(network, channels, config.loss)
        self.scores: dict[str, float] = {}
        self._started: float | None = None
        self._earlier_seconds = 0.0

    @property
    def seconds(self) -> float:
        """The time trained so far, counting that before a resume."""
        return self._earlier_seconds + (time.monotonic() - self._started if self._started else 0)

    @property
    def has_started(self) -> bool:
        """Whether this process has made a step, so that the clock runs."""
        return self._started is not None

    def progress(self, steps: float) -> float:
        """Return the share of the run that is done after `steps`, by steps or by time."""
        by_steps = steps / self.total_steps if self.total_steps else 0.0
        by_time = self.seconds / (60 * self.config.max_time) if self.config.max_time else 0.0
        return min(max(by_steps, by_time), 1.0)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        pretrained = self.network.pretrained_parameters()
        optimizer = create_optimizer(self.config.optimizer, self.parameters(), pretrained)
        if isinstance(optimizer, Muon) and self.trainer.precision == "bf16-mixed":
            optimizer.precision = torch.bfloat16
        return optimizer

    def on_train_start(self) -> None:
        self._tensors = averaged_tensors(self.average), averaged_tensors(self.network)
        if self.device.type == "cpu" and self.trainer.precision == "bf16-mixed":
            keep_slow_layers_in_float32(self.network)
        self._step_loss = torch.compile(self.loss) if self.config.compile else self.loss
        if self.distillation is not None:
            self.distillation.place(self.device)
        # A run that was killed after its last step has only its model files left to write.
        self.trainer.should_stop = self._agreed_progress(self.global_step) >= 1

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        # Stochastic depth then repeats after a resume.
        torch.manual_seed(hash((self.config.seed, self.global_step, self.global_rank)))
        factor = rate_factor(self.config.optimizer, self._agreed_progress(self.global_step + 0.5))
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = group["peak"] * factor

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        image, target, weight = map(_as_floats, batch)
        if sizes := self.config.augmentation.sizes:
            size = random.Random(self.global_step).choice(sizes)
            image, target, weight = (
                F.interpolate(part, (size, size), mode="bilinear")
                for part in (image, target, weight)
            )
        grids = self.config.augmentation.mosaics
        return self._step_loss(image, target, weight, grids[self.global_step % len(grids)])

    def loss(
        self, image: Tensor, target: Tensor, weight: Tensor, grid: tuple[int, int] = (1, 1)
    ) -> Tensor:
        """Return the network's own loss on a batch seen in mosaics, plus the teacher's."""
        joined = self.network.outputs(mosaics.join(image, *grid))
        outputs = {name: mosaics.part(output, *grid) for name, output in joined.items()}
        loss = self._criterion(outputs, target, weight)
        if self.distillation is not None:
            loss = loss + self.distillation(outputs, image, weight)
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        # The first step tunes or compiles kernels, and must not use up the warm-up.
        self._started = self._started or time.monotonic()
        update_average(*self._tensors, self.config.optimizer.average, self.global_step)
        self.trainer.should_stop = self._agreed_progress(self.global_step) >= 1

    def on_validation_start(self) -> None:
        self._validation = ValidationScores(self.channels)

    def validation_step(self, batch: list[list[Tensor]], batch_idx: int) -> None:
        # Float32, as in detection on a CPU; it also spares a GPU from tuning kernels again.
        with torch.autocast(self.device.type, enabled=False):
            logits = self.average(_as_floats(torch.stack([image for image, _, _ in batch])))
        for logit, (_, target, known) in zip(logits, batch, strict=True):
            probability = resize_like(logit[None], target[..., 0])[0].sigmoid().nan_to_num()
            self._validation.update(
                probability.permute(1, 2, 0).cpu().numpy(),
                (target > 127).cpu().numpy(),
                (known > 127).cpu().numpy(),
            )

    def on_validation_epoch_end(self) -> None:
        self.scores = self._validation.compute()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["seconds"], checkpoint["scores"] = self.seconds, self.scores

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._earlier_seconds, self.scores = checkpoint["seconds"], checkpoint["scores"]

    def _agreed_progress(self, steps: float) -> float:
        """Return the first process's progress: clocks differ, and all must keep one rate."""
        return self.trainer.strategy.broadcast(self.progress(steps))


def _as_floats(pixels: Tensor) -> Tensor:
    """Turn N×H×W×C bytes into N×C×H×W floats in 0..1, which are then channels-last."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)

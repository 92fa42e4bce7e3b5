"""Learning from a stronger ALNet: its probabilities and its backbone's features."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rsisod.models.alnet import ALNet
from rsisod.models.base import resize_like
from rsisod.training.losses.basic import bce

_STAGES = {"stage3": 2, "stage4": 3}


class Distillation(nn.Module):
    """The loss that draws a student towards a frozen teacher."""

    def __init__(self, student: ALNet, teacher: ALNet) -> None:
        super().__init__()
        # A tuple hides the teacher from the optimiser, checkpoints and train().
        self._teacher = (teacher.eval().requires_grad_(False),)
        self.project = nn.ModuleDict(
            {
                name: nn.Conv2d(student.channels[stage], teacher.channels[stage], 1)
                for name, stage in _STAGES.items()
            }
        )

    def place(self, device: torch.device) -> None:
        """Move the teacher to the device that trains."""
        self._teacher[0].to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, outputs: Mapping[str, Tensor], image: Tensor, weight: Tensor) -> Tensor:
        with torch.no_grad():
            taught = self._teacher[0].outputs(image)
        # Softened, the teacher's map also says what nearly stood out.
        soft = (taught["saliency"].float() / 2).sigmoid()
        loss = 4 * bce(outputs["saliency"] / 2, soft, weight)
        for name, project in self.project.items():
            # Standardised, because a few channels of the teacher would outweigh the rest.
            wanted = F.batch_norm(taught[name].float(), None, None, training=True)
            guess = project(outputs[name])
            if guess.shape != wanted.shape:
                guess = resize_like(guess, wanted)
            loss = loss + F.smooth_l1_loss(guess.float(), wanted)
        return loss

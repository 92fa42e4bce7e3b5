"""What `rsisod.train` returns."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class TrainingResult:
    """A finished run.

    Attributes:
        out: The run's folder, which `model=` takes.
        model: Its ONNX file, or its safetensors file if the network cannot be exported.
        scores: `s_measure`, `max_f`, `mean_f` and `mae` on the validation data, and with
            several channels `iou_<name>` for each.
        command: The command that takes the model: `detect` or `outline`.
    """

    out: Path
    model: Path
    scores: dict[str, float]
    command: str = "detect"

"""Training. Importing this package loads no torch."""

from rsisod.training.api import TrainingResult, train

__all__ = ["TrainingResult", "train"]

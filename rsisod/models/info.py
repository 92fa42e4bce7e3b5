"""What a model file says about itself. This module needs no torch."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, get_args

from rsisod.errors import ModelError

FORMAT_VERSION = 1
METADATA_KEY = "rsisod"

Fusion = Literal["mean", "context", "max", "gate"]


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """A model's architecture, detection defaults and provenance.

    Attributes:
        architecture: A name that `create_model` takes; None for an ONNX file from elsewhere.
        options: Keyword arguments of `create_model`.
        window: Side of the model's input, in pixels.
        overlap: Pixels that neighbouring windows share.
        scales: Downsampling factors at which the scene is seen.
        fusion: How the scales' probabilities combine.
        min_score: Objects whose peak probability is lower are dropped.
        min_area: Objects with fewer working pixels are dropped.
        resolution: Ground metres per pixel that the model expects, if it expects one.
        provenance: Data, recipe and scores of the training run.
    """

    architecture: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    window: int
    overlap: int
    scales: tuple[int, ...] = (1,)
    fusion: Fusion = "mean"
    min_score: float = 0.0
    min_area: float = 16.0
    resolution: float | None = None
    provenance: dict[str, Any] = field(default_factory=dict)

    def to_metadata(self) -> dict[str, str]:
        """Return the entry to store in a safetensors header or ONNX `metadata_props`."""
        return {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: object) -> Self | None:
        """Read the metadata of the file `source`; return None if it holds none of ours."""
        if METADATA_KEY not in metadata:
            return None
        try:
            fields = json.loads(metadata[METADATA_KEY])
            version = fields.pop("format_version")
            if version > FORMAT_VERSION:
                raise ModelError(
                    f"{source} has model format {version}, and this rsisod reads up to "
                    f"{FORMAT_VERSION}: upgrade rsisod"
                )
            info = cls(**{**fields, "scales": tuple(fields["scales"])})
            if fault := info._fault():
                raise ValueError(f"{fault} {fields[fault]!r}")
            return info
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ModelError(f"{source} has damaged metadata ({error}): export it again") from error

    def _fault(self) -> str | None:
        """Name a field whose value detection could not use."""
        usable = {
            "options": isinstance(self.options, dict),
            "window": isinstance(self.window, int) and self.window > 0,
            "overlap": isinstance(self.overlap, int) and 0 <= self.overlap < self.window,
            "scales": self.scales and all(isinstance(s, int) and s > 0 for s in self.scales),
            "fusion": self.fusion in get_args(Fusion),
            "min_score": 0 <= self.min_score <= 1,
            "min_area": self.min_area >= 0,
            "resolution": self.resolution is None or self.resolution > 0,
        }
        return next((name for name, holds in usable.items() if not holds), None)

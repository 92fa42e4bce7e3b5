"""How a layer of objects was made. The layer keeps it, so that the review reads the same pixels."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from qgis.core import QgsMapLayer

PROPERTY = "rsisod/origin"
READING = ("bands", "crs", "nodata", "pixel-size", "value-range")
DETECTING = (
    *("classes", "max-area", "min-area", "simplify", "threshold"),
    *("model", "model-input", "overlap", "resolution", "scales", "window"),
)


@dataclass
class Origin:
    """A run of an algorithm.

    Attributes:
        imagery: The id of the raster layer.
        options: The engine's options, by their names on the command line.
        area: The WKT of what was searched, in the imagery's CRS; empty for all of it.
        as_drawn: Whether QGIS drew the layer for the engine.
        detected: Whether a model searched the area, so that there may be weaker candidates.
    """

    imagery: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    area: str = ""
    as_drawn: bool = False
    detected: bool = False

    def __post_init__(self) -> None:
        self.options = {k: v for k, v in self.options.items() if v and k in READING + DETECTING}

    @property
    def has_lost_model(self) -> bool:
        """Whether its model was a file that is gone, as a temporary one is the next day."""
        model = Path(self.options.get("model", ""))
        return model.is_absolute() and not model.exists()

    @classmethod
    def of(cls, layer: QgsMapLayer) -> Origin:
        """Return what a layer has kept, which is nothing if no algorithm made it."""
        return cls(**json.loads(layer.customProperty(PROPERTY, "{}")))

    def store(self, layer: QgsMapLayer) -> None:
        """Keep this with the layer, in the project."""
        layer.setCustomProperty(PROPERTY, json.dumps(asdict(self)))

"""A scene's probabilities in memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from pyproj import CRS
from rasterio.windows import Window

from rsisod.channels import Channel, channels_at
from rsisod.options import ObjectOptions, OutputOptions
from rsisod.pipeline.blocks import TracedBlock
from rsisod.pipeline.passes import Pass
from rsisod.pipeline.results import Results
from rsisod.pipeline.vectorization import trace_passes
from rsisod.progress import Reporter
from rsisod.scene import Block, Georeference, Scene
from rsisod.scene.block import slices_of
from rsisod.vector import Objects


@dataclass(frozen=True)
class Prediction:
    """What `Detector.predict` returns.

    Attributes:
        scene: The scene's name.
        georef: The working grid's place on the ground.
        region: The part of that grid that was predicted.
        channels: What each channel means.
        passes: The probabilities of each pass on its own grid, by its scale.

    Example:
        >>> prediction = rsisod.Detector("alnet-lite").predict("sample_tiles/rotterdam_tanks.tif")
        >>> prediction.names, prediction.probability.shape
        (('saliency',), (1, 362, 600))
    """

    scene: str
    georef: Georeference
    region: Window
    channels: tuple[Channel, ...]
    passes: dict[int, Block]

    @classmethod
    def gather(
        cls, scene: Scene, region: Window, passes: Sequence[Pass], blocks: Iterable[TracedBlock]
    ) -> Self:
        """Put the blocks of a scene's passes together."""
        whole = {}
        for each in passes:
            shape = each.region.height, each.region.width
            probability = np.zeros((len(each.tracer.indices), *shape), np.float32)
            whole[each.scale] = Block(each.region, probability, np.zeros(shape, bool))
        for scale, _, block in blocks:
            assert block is not None
            rows, cols = slices_of(block.window, whole[scale].window)
            whole[scale].values[:, rows, cols] = block.probability
            whole[scale].valid[rows, cols] = block.valid
        return cls(scene.name, scene.georef, region, passes[0].info.channels, whole)

    @property
    def names(self) -> tuple[str, ...]:
        """The channels' names, in order."""
        return tuple(channel.name for channel in self.channels)

    @property
    def crs(self) -> CRS | None:
        """The CRS of `transform`."""
        return self.georef.crs

    @property
    def transform(self) -> Affine | None:
        """From pixels of `probability` to map coordinates; None for a scene with GCPs or RPCs."""
        corner = Affine.translation(self.region.col_off, self.region.row_off)
        return self.georef.transform and self.georef.transform @ corner

    @cached_property
    def probability(self) -> NDArray[np.float32]:
        """C×H×W: each channel's highest value in any pass, and NaN where there is no data."""
        scales = sorted(self.passes)
        highest = self.passes[scales[0]].enlarged(scales[0], self.region).with_nan()
        for scale in scales[1:]:
            coarse = self.passes[scale].enlarged(scale, self.region).probability
            rows = channels_at(self.channels, scale, scales)
            highest[rows] = np.maximum(highest[rows], coarse)
        return highest

    def objects(self, options: ObjectOptions) -> Objects:
        """Return the objects that `detect` makes of these probabilities."""
        scales = sorted(self.passes)

        def read(box: Window, scale: int) -> Block:
            return self.passes[scale].crop(box)

        blocks = trace_passes(read, self.region, self.channels, scales, options, Reporter())
        with Results(OutputOptions(), self.channels, options, {}, keep=True) as results:
            results.open_layer(self.georef, self.scene)
            results.add(self.georef, self.region, self.scene, scales, blocks)
        return Objects.concat(results.summary.objects)

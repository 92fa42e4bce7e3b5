"""From the pieces of blocks to finished objects: join, filter, simplify, merge, map and measure."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.channels import Channel, Kind, channels_at, override_defaults, wanted_classes
from rsisod.options import ObjectOptions
from rsisod.scene import Block, Georeference
from rsisod.scene.block import coarsened
from rsisod.vector.corners import OWNER, Geometries, X, Y, pack, select, to_polygons
from rsisod.vector.joining import Joined, Joiner
from rsisod.vector.labelling import label_block, layers_of, margin_for
from rsisod.vector.measures import rectangle_sides
from rsisod.vector.merging import Merger
from rsisod.vector.objects import Objects
from rsisod.vector.outlines import ATTRIBUTES, Outlines
from rsisod.vector.placement import Placement
from rsisod.vector.polygons import largest_part, without_specks
from rsisod.vector.simplification import simplify, smooth
from rsisod.vector.tracing import SCORE_SCALE, Pieces, trace

OPEN_WATER = 0.4  # the share of the data's edge along which a region is the scene's background


@dataclass(frozen=True)
class Tracer:
    """Turns a block of one pass into pieces. It is pure, so it runs on any worker.

    Attributes:
        channels: All of a model's channels, with the thresholds to use.
        indices: Those that the pass looks for, in the order of its blocks.
    """

    channels: tuple[Channel, ...]
    indices: tuple[int, ...]

    @classmethod
    def of_pass(
        cls, channels: Sequence[Channel], options: ObjectOptions, scale: int, scales: Sequence[int]
    ) -> "Tracer":
        """Make the tracer of the pass at `scale`, one of `scales`."""
        return cls(
            override_defaults(channels, options), tuple(channels_at(channels, scale, scales))
        )

    @property
    def margin(self) -> int:
        """The pixels by which a block must reach beyond the box that is traced."""
        return margin_for([self.channels[index] for index in self.indices])

    @property
    def layers(self) -> list[tuple[Kind, ...]]:
        """The kinds of channel in each of the label images, whose objects may overlap."""
        return layers_of([self.channels[index] for index in self.indices])

    def __call__(self, block: Block, box: Window) -> list[Pieces]:
        """Return the pieces in `box` for each layer."""
        channels = [self.channels[index] for index in self.indices]
        layers = [trace(label_block(block, channels, layer, box), box) for layer in self.layers]
        for pieces in layers:
            pieces.tallies["channel"] = np.take(self.indices, pieces.tallies["channel"])
        return layers


class Vectorizer:
    """Turns the blocks of one scene into objects.

    Each pass's blocks tile `region`, at that pass's scale, on a regular grid. Neither their size
    nor their order changes the result, and a block that is never added counts as invalid.

    Attributes:
        weaker: How many objects of the finest pass only the minimum score has dropped.
        open_water: How many regions were dropped as the scene's background.
    """

    def __init__(
        self,
        georef: Georeference,
        region: Window,
        channels: Sequence[Channel],
        options: ObjectOptions,
        scene_name: str,
        scales: Sequence[int] = (1,),
    ) -> None:
        self.weaker = self.open_water = 0
        self._georef, self._options, self._scene_name = georef, options, scene_name
        self._channels = override_defaults(channels, options)
        classes = wanted_classes(channels, options.classes)
        self._wanted = np.array([channel.class_name in classes for channel in channels])
        self._finest = min(scales)
        self._joiners = {
            scale: [
                Joiner(coarsened(region, scale))
                for _ in Tracer.of_pass(channels, options, scale, scales).layers
            ]
            for scale in scales
        }
        self._perimeter = 2 * (region.width + region.height)
        self._frame = shapely.box(0, 0, georef.width, georef.height)
        self._placement = Placement(georef)
        must_merge = len(scales) > 1 or len(layers_of(channels)) > 1
        self._merger = Merger(channels) if must_merge else None
        self._lock = Lock()

    def add(self, layers: Sequence[Pieces], scale: int = 1) -> Objects:
        """Take one block, and return the objects that it finishes unless they await merging."""
        return self.to_objects(self.join(layers, scale), scale)

    def join(self, layers: Sequence[Pieces], scale: int) -> Joined:
        """Do the first half of `add`, which takes one block at a time."""
        return Joined.concat(list(map(Joiner.add, self._joiners[scale], layers)))

    def to_objects(self, joined: Joined, scale: int) -> Objects:
        """Do the second half, on any thread."""
        outlines = self._outline(self._filter(joined, scale), scale)
        if self._merger is None:
            return self._describe(outlines)
        with self._lock:
            self._merger.add(outlines)
        return Objects.empty(self._georef)

    def finish(self) -> Iterator[Objects]:
        """Yield the remaining objects, once every block has been added."""
        for scale, joiners in self._joiners.items():
            yield self.to_objects(Joined.concat([joiner.finish() for joiner in joiners]), scale)
        if self._merger:
            with closing(self._merger):
                yield from map(self._describe, self._merger.merged(self._finest))

    def _each(self, name: str, rows: NDArray[np.void]) -> NDArray[Any]:
        """Return an attribute of each object's channel."""
        return np.array([getattr(channel, name) for channel in self._channels]).take(
            rows["channel"]
        )

    def _filter(self, joined: Joined, scale: int) -> Joined:
        tallies, is_finest = joined.tallies, scale == self._finest
        least = self._each("min_area" if is_finest else "coarse_min_area", tallies)
        large = tallies["pixels"] >= least
        if self._georef.resolution is None:
            # Exact in pixels. Square metres are only known once the polygons are measured.
            area = tallies["pixels"] * scale**2
            large &= area >= (self._options.min_area or 0)
        strong = tallies["peak"] >= self._each("min_score", tallies).astype(np.float32)
        if is_finest:
            area = tallies["pixels"] * (scale * (self._georef.resolution or 1)) ** 2
            counts = self._wanted[tallies["channel"]] & (area >= (self._options.min_area or 0))
            with self._lock:
                self.weaker += int(np.count_nonzero(large & ~strong & counts))
        return Joined(tallies[large & strong], select(joined.corners, large & strong))

    def _outline(self, joined: Joined, scale: int) -> Outlines:
        tallies, corners = joined
        attributes = np.empty(len(tallies), ATTRIBUTES)
        if not len(tallies):
            return Outlines(np.empty(0, object), attributes)
        first = corners[np.searchsorted(corners[:, OWNER], np.arange(len(tallies)))]
        attributes["channel"], attributes["peak"] = tallies["channel"], tallies["peak"]
        attributes["exposed"] = tallies["exposed"] * scale
        attributes["scale"], attributes["position"] = (
            scale,
            pack(first[:, Y] * scale, first[:, X] * scale),
        )
        attributes["score"] = tallies["total"] / tallies["pixels"] / SCORE_SCALE
        polygons = self._simplify(to_polygons(corners), scale)
        if scale > 1:
            polygons = shapely.transform(polygons, lambda xy: xy * scale)
            # A coarse grid's last pixels reach beyond the scene.
            for index in np.flatnonzero(~shapely.covers(self._frame, polygons)):
                polygons[index] = largest_part(polygons[index] & self._frame)
        outlines = Outlines(polygons, attributes)
        return outlines.select(self._is_possible(outlines))

    def _simplify(self, polygons: Geometries, scale: int) -> Geometries:
        if self._options.simplify is None:
            return smooth(polygons)
        return simplify(polygons, self._options.simplify / scale / (self._georef.resolution or 1))

    def _is_possible(self, outlines: Outlines) -> NDArray[np.bool_]:
        """Mark the objects whose length on the ground their class can have."""
        possible: NDArray[np.bool_] = ~shapely.is_empty(outlines.polygons)
        for index, channel in enumerate(self._channels):
            if channel.lengths and self._georef.resolution:
                rows = possible & (outlines.attributes["channel"] == index)
                length = rectangle_sides(outlines.polygons[rows])[0] * self._georef.resolution
                is_cut = outlines.attributes["exposed"][rows] > 0
                long_enough = (length >= channel.lengths[0]) | is_cut
                possible[rows] = long_enough & (length <= channel.lengths[1])
        return possible

    def _describe(self, outlines: Outlines) -> Objects:
        outlines = outlines.select(self._wanted[outlines.attributes["channel"]])
        if self._options.classes is None:
            outlines = outlines.select(~self._is_open_water(outlines))
        self._fill_specks(outlines)
        polygons, clipped = self._placement.clip(outlines.polygons)
        outlines.attributes["exposed"] += clipped
        on_earth = ~shapely.is_empty(polygons)
        polygons, attributes = Outlines(polygons, outlines.attributes).select(on_earth)
        if not len(attributes):
            return Objects.empty(self._georef)
        symmetric = self._each("symmetric", attributes).astype(bool)
        measures = self._placement.measure(polygons, symmetric)
        columns = {
            "class": self._each("class_name", attributes).astype(object),
            "score": attributes["score"],
            "score_max": attributes["peak"].astype(float),
            **measures,
            "truncated": attributes["exposed"] > 0,
            "scene": np.array([self._scene_name], object).repeat(len(attributes)),
        }
        # Objects of two classes can start at one pixel, and their order must not be chance.
        position = np.column_stack([attributes["position"], attributes["channel"]])
        objects = Objects(self._georef.crs, self._placement.to_map(polygons), columns, position)
        low, high = self._options.min_area or 0, self._options.max_area
        # A null area compares as False, so it stays.
        keep = ~(measures["area_m2"] < low)
        if high is not None:
            keep &= measures.get("area_px", measures["area_m2"]) <= high
        return objects[keep]

    def _fill_specks(self, outlines: Outlines) -> None:
        """Close a region's smallest holes, which are ripples or objects that were dropped."""
        polygons, attributes = outlines
        least = self._each("coarse_min_area", attributes) * attributes["scale"].astype(int) ** 2
        holed = shapely.get_num_interior_rings(polygons) > 0
        for index in np.flatnonzero(holed & (self._each("kind", attributes) == "region")):
            polygons[index] = without_specks(polygons[index], least[index])

    def _is_open_water(self, outlines: Outlines) -> NDArray[np.bool_]:
        attributes = outlines.attributes
        found = self._each("kind", attributes) == "region"
        found &= attributes["exposed"] > OPEN_WATER * self._perimeter
        with self._lock:
            self.open_water += int(np.count_nonzero(found))
        return np.asarray(found)

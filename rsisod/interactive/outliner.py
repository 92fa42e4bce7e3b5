"""Outlining: one object for each box or point of a layer."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from rsisod._version import __version__
from rsisod.channels import OTHER
from rsisod.errors import InputError, ModelError, SceneError
from rsisod.inference.devices import allowed_cores
from rsisod.inference.runtimes import open_runtime
from rsisod.inputs import LayerLike, is_path
from rsisod.interactive.attributes import attributes_of, stored_columns
from rsisod.interactive.crops import Cropper
from rsisod.interactive.segmenter import OUTSIDE, PromptError, Segment, segment
from rsisod.models.locate import OUTLINE_MODEL, locate_model
from rsisod.models.prompts import is_outline_model
from rsisod.options import LayerOptions, OutputOptions, ReadOptions
from rsisod.output.style import class_colours
from rsisod.output.writer import open_writer
from rsisod.paths import StrPath
from rsisod.pipeline.blocks import results_in_order
from rsisod.pipeline.checks import check_outputs
from rsisod.pipeline.summary import Summary
from rsisod.progress import Reporter, counting
from rsisod.scene import Georeference, Source, layer_files, layer_name, open_scene, read_layer
from rsisod.scene.aoi import cause_of_miss, for_grid
from rsisod.scene.crs import transform_points
from rsisod.scene.vector_files import name_features
from rsisod.vector import Objects
from rsisod.vector.corners import Geometries
from rsisod.vector.objects import schema_of
from rsisod.vector.placement import Placement

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from pandas import DataFrame

SYMMETRIC_CLASSES = ("aircraft",)  # measured along their axis of symmetry, as `detect` does
_BAND = 512  # rows whose prompts are outlined together, so that the file is read about once

LeftOut = dict[str, list[Hashable]]


@dataclass(frozen=True)
class Outlined:
    """The result for a layer of boxes and points.

    Attributes:
        objects: The objects, in the layer's order.
        attributes: The layer's own attributes for each, by its id there.
        left_out: The ids of the features that have no object, by the cause.
    """

    objects: Objects
    attributes: "DataFrame"
    left_out: LeftOut

    def to_frame(self) -> "GeoDataFrame":
        """Return the objects with their attributes, indexed by the ids of their boxes."""
        frame = self.objects.to_frame().set_axis(self.attributes.index)
        for name in self.attributes.columns:
            frame[name] = self.attributes[name]
        frame = frame[[*frame.columns.drop("geometry"), "geometry"]]
        frame.attrs["left_out"] = [key for keys in self.left_out.values() for key in keys]
        return frame

    def complaints(self, layer: str) -> list[str]:
        """Say, in a line for each cause, which features of the layer were left out."""
        return [f"left out of {layer}: {_each_of(ids)} {why}" for why, ids in self.left_out.items()]

    def summary(self) -> Summary:
        """Count the objects by class."""
        classes = Counter(name or OTHER for name in self.objects.columns["class"])
        return Summary(classes, class_colours(sorted(classes) or [OTHER]))


class Outliner:
    """A loaded model that outlines the objects in boxes and under points.

    Raises:
        InputError: The model or the device cannot be used.
    """

    def __init__(self, model: StrPath = OUTLINE_MODEL, device: str = "cpu") -> None:
        self._files, self._name = locate_model(model), PurePath(model).name
        self.runtime = open_runtime(self._files, device, None, allowed_cores())
        if not is_outline_model(self.runtime.info.channels):
            self.close()
            raise ModelError(
                f"{self._name} detects, and cannot outline a box: use {OUTLINE_MODEL} or a model "
                "trained from it"
            )

    def close(self) -> None:
        """Stop the model's threads."""
        self.runtime.close()

    def run(
        self,
        source: Source,
        boxes: LayerLike,
        reading: ReadOptions,
        outputs: LayerOptions,
        reporter: Reporter,
    ) -> Outlined:
        """Open a scene, outline a layer on it, and write the objects if `outputs` names a file."""
        inputs = [*source.files, *layer_files(reading.aoi)]
        if not _is_another_layer(boxes, outputs):
            inputs += layer_files(boxes)
        check_outputs(OutputOptions.pick(vars(outputs)), inputs)
        layer = read_layer(boxes, "boxes")
        with ExitStack() as stack:
            scene = open_scene(source, reading, reporter)
            cropper = stack.enter_context(closing(Cropper(scene)))
            attributes = attributes_of(layer, schema_of(scene.georef))
            schema, columns = stored_columns(attributes)
            writer = outputs.out and stack.enter_context(
                open_writer(
                    outputs.out,
                    layer=outputs.layer,
                    georef=scene.georef,
                    classes=sorted({name or OTHER for name in columns.get("class", [])}) or [OTHER],
                    overwrite=outputs.overwrite,
                    metadata=self._metadata(reading),
                    more_columns=schema,
                )
            )
            reporter.message(scene.describe())
            found = self.outline(cropper, layer, reporter, layer_name(boxes, "boxes"))
            if writer:
                own = {name: each[found.objects.position[:, 0]] for name, each in columns.items()}
                writer.write(replace(found.objects, columns=found.objects.columns | own))
        return found

    def outline(
        self, cropper: Cropper, layer: "GeoDataFrame", reporter: Reporter, name: str | None = None
    ) -> Outlined:
        """Outline a layer's features on an open scene. `name` is what messages call the layer.

        Raises:
            InputError: None of the features can be outlined.
        """
        georef = cropper.scene.georef
        segments = self._segments(cropper, _on_grid(layer, georef), reporter)
        attributes = attributes_of(layer, schema_of(georef))
        classes = np.full(len(layer), OTHER, object)
        if "class" in attributes:
            classes = stored_columns(attributes[["class"]])[1]["class"]
        objects = _as_objects(segments, classes, georef, cropper.scene.name)
        rows, left_out = objects.position[:, 0], defaultdict(list)
        for row in np.setdiff1d(np.arange(len(layer)), rows):
            cause = segments[row] if isinstance(segments[row], str) else "lies off the Earth"
            left_out[str(cause)].append(layer.index[row : row + 1].tolist()[0])
        if left_out and not len(objects):
            raise InputError(_refusal(layer, name, left_out, georef))
        return Outlined(objects, attributes.iloc[rows], dict(left_out))

    def _segments(
        self, cropper: Cropper, prompts: Geometries, reporter: Reporter
    ) -> list[Segment | str]:
        """Return the object of each prompt, or why it has none."""

        def one(row: int) -> Segment | str:
            try:
                return segment(self.runtime, cropper, prompts[row])
            except PromptError as error:
                return str(error)

        left, top = np.nan_to_num(shapely.bounds(prompts)[:, :2], nan=0, posinf=0, neginf=0).T
        order, threads = np.lexsort((left, top // _BAND)).tolist(), allowed_cores()
        segments: dict[int, Segment | str] = {}
        with ThreadPoolExecutor(threads, thread_name_prefix="rsisod-outline") as pool:
            done = results_in_order((pool.submit(one, row) for row in order), ahead=threads)
            for row, result in zip(
                order, counting(done, "Outlining", len(order), reporter), strict=True
            ):
                segments[row] = result
        return [segments[row] for row in range(len(order))]

    def _metadata(self, reading: ReadOptions) -> dict[str, str]:
        used = vars(reading) | {"aoi": reading.aoi is not None}
        del used["bbox"]
        return {
            "model": self._name,
            "model_sha256": self._files.sha256(),
            "options": json.dumps(used),
            "rsisod_version": __version__,
        }


def _is_another_layer(boxes: LayerLike, outputs: LayerOptions) -> bool:
    """Tell whether the output, if it is the boxes' own file, leaves their layer as it is."""
    if not (is_path(boxes) and outputs.out and outputs.out.suffix.lower() == ".gpkg"):
        return False
    named = os.fspath(boxes).partition("|layername=")[2].lower()
    return not outputs.overwrite or named not in ("", outputs.layer.lower())


def _on_grid(layer: "GeoDataFrame", georef: Georeference) -> Geometries:
    """Return a layer's geometries in pixels. One that has no place there is not finite."""
    shapes, crs = for_grid(layer, georef)
    if crs and crs.is_geographic and not georef.on_earth:
        raise SceneError(
            "the scene has no CRS on the Earth, so boxes in longitude and latitude cannot be "
            "placed: give it one with --crs"
        )
    if crs and georef.crs and georef.on_earth:
        shapes = shapely.transform(
            shapes, lambda xy: transform_points(xy, crs, georef.crs, strict=False)
        )
    with np.errstate(invalid="ignore"):
        return np.asarray(shapely.transform(shapes, georef.to_pixel))


def _as_objects(
    segments: list[Segment | str], classes: NDArray[np.object_], georef: Georeference, scene: str
) -> Objects:
    """Map and measure the segments. An object's position is its feature's row in the layer."""
    found = {row: each for row, each in enumerate(segments) if isinstance(each, Segment)}
    if not found:
        return Objects.empty(georef)
    placement = Placement(georef)
    polygons, score, peak, truncated = map(np.array, zip(*found.values(), strict=True))
    polygons, clipped = placement.clip(polygons)
    kept = ~shapely.is_empty(polygons)
    rows = np.array(list(found))[kept]
    if not len(rows):
        return Objects.empty(georef)
    columns = {
        "class": classes[rows],
        "score": score[kept],
        "score_max": peak[kept],
        **placement.measure(polygons[kept], np.isin(classes[rows], SYMMETRIC_CLASSES)),
        "truncated": (truncated | clipped)[kept],
        "scene": np.full(len(rows), scene, object),
    }
    position = np.column_stack([rows, np.zeros_like(rows)])
    return Objects(georef.crs, placement.to_map(polygons[kept]), columns, position)


def _refusal(
    layer: "GeoDataFrame", name: str | None, left_out: LeftOut, georef: Georeference
) -> str:
    """Say why no feature has an object, by the commonest cause."""
    cause, ids = max(left_out.items(), key=lambda item: len(item[1]))
    shapes, crs = for_grid(layer.loc[ids], georef)
    if name is None:
        return f"the {'point' if shapely.get_num_coordinates(shapes[0]) == 1 else 'box'} {cause}"
    if cause == OUTSIDE:
        cause += f": {cause_of_miss(shapes, crs, georef) or 'check its place and its CRS'}"
    return f"nothing in {name} can be outlined, since {_each_of(ids)} {cause}"


def _each_of(ids: list[Hashable]) -> str:
    return f"{'each of ' * (len(ids) > 1)}{name_features(ids)}"

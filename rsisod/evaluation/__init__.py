"""Saliency metrics, object metrics and reports. Each part loads its libraries on first use."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rsisod.errors import InputError, needs_extra
from rsisod.inputs import LayerLike
from rsisod.options import DEFAULT_MODEL
from rsisod.paths import StrPath
from rsisod.progress import Reporter, reporting


def evaluate(
    dataset: StrPath | None = None,
    *,
    root: StrPath | None = None,
    split: str = "test",
    model: StrPath | Sequence[StrPath] | None = None,
    maps: StrPath | Sequence[StrPath] | None = None,
    save_maps: StrPath | None = None,
    report: StrPath | None = None,
    objects: LayerLike | None = None,
    truth: LayerLike | None = None,
    aoi: LayerLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
    reporter: Reporter | None = None,
) -> dict[str, Any]:
    """Score a model or saliency maps on a data set, or found polygons against true ones.

    Args:
        dataset: `eorssd`, `orssd`, a folder of images and masks, or one with COCO annotations.
        root: Where `eorssd` or `orssd` lies.
        split: `test`, or `val` for making choices.
        model: One or several models. Without `model` and `maps`, the default one.
        maps: One or several folders of `<id>.png`.
        save_maps: A folder for the model's maps.
        report: A folder for curves, tables and a sheet of the worst cases.
        objects: The found polygons, in a file or in memory; they take the place of `dataset`.
        truth: The true polygons. Bare geometry and bounds are in the CRS of `objects`.
        aoi: The ground on which `truth` is complete.
        device: Where models run.
        overwrite: Replace existing maps and report files.
        reporter: Receives messages and progress.

    Returns:
        The figures by name. For a data set they are those of the first model, or else of the first
        folder of maps, and `methods` lists every one's `name` and figures.

    Raises:
        InputError: The options conflict, or a file cannot be used.

    Example:
        >>> houses = "sample_tiles/labelled/atlanta_houses.geojson"
        >>> rsisod.evaluate(objects=houses, truth=houses)["f1"]
        1.0
    """
    if any(layer is not None for layer in (objects, truth, aoi)):
        if dataset or root or model or maps or save_maps or report:
            raise InputError(
                "--objects, --truth and --aoi score polygons: leave out the data set's options"
            )
        if objects is None or truth is None:
            raise InputError("scoring polygons needs both --objects and --truth")
        from rsisod.evaluation.layer_scores import score_layers

        return score_layers(objects, truth, aoi, reporter or Reporter())
    if not dataset:
        raise InputError("nothing to score: give --dataset, or --objects and --truth")

    from rsisod.datasets.coco import is_coco

    if is_coco(folder := Path(root or "", dataset)):
        if maps or save_maps or report:
            raise InputError(
                "COCO annotations score objects: leave out --maps, --save-maps and --report"
            )
        from rsisod.evaluation.coco_scores import score_coco

        with reporting(reporter) as reporter:
            return score_coco(folder, _listed(model) or [DEFAULT_MODEL], device, reporter)

    with needs_extra("train", "scoring saliency maps"), reporting(reporter) as reporter:
        from rsisod.datasets.catalog import find_pairs
        from rsisod.evaluation.comparison import compare
        from rsisod.evaluation.methods import open_methods

        return compare(
            open_methods(_listed(model), _listed(maps), device),
            find_pairs(dataset, root, split, reporter),
            save_maps=Path(save_maps) if save_maps else None,
            report=Path(report) if report else None,
            overwrite=overwrite,
            reporter=reporter,
        )


def _listed(value: StrPath | Sequence[StrPath] | None) -> list[StrPath]:
    return [value] if isinstance(value, str | os.PathLike) else list(value or ())

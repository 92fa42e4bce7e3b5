"""The `info` command."""

import platform
from contextlib import closing, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rsisod._version import __version__
from rsisod.cli.common import Json, Quiet, Verbose, command
from rsisod.cli.parameters import typed_option, with_options
from rsisod.models.locate import BUNDLED, MODEL_NAMES
from rsisod.options import DEFAULT_MODEL, ReadOptions

if TYPE_CHECKING:
    from rsisod.models.metadata import ModelInfo

EXTRAS = {"train": ("torch", "torchgeo", "lightning", "timm"), "cluster": ("distributed",)}
LIBRARIES = ("numpy", "rasterio", "pyogrio", "shapely", "onnxruntime", "torch", "distributed")


@with_options(ReadOptions)
def info(
    scene: Annotated[
        str | None,
        typer.Argument(metavar="[SCENE]", help="A raster, a folder of rasters or a URL."),
    ] = None,
    *,
    model: Annotated[
        str, typed_option("NAME|FILE", "Read the scene as this model does.")
    ] = DEFAULT_MODEL,
    quiet: Quiet = False,
    json: Json = False,
    verbose: Verbose = False,
    **values: Any,
) -> None:
    """Show versions and devices, or how a scene is read."""
    with command(quiet=quiet, json=json, verbose=verbose) as console:
        if scene is None:
            facts = _installation()
            console.result(_describe(facts), facts)
            return
        from rsisod.pipeline.opening import open_for_model
        from rsisod.pipeline.summary import Summary
        from rsisod.scene import find_sources
        from rsisod.scene.aoi import reading_aoi_once

        reading = reading_aoi_once(ReadOptions.pick(values))
        sources = find_sources([scene], crs=reading.crs)
        expects = _model_info(model)
        summary, lines, facts_of_all = Summary(), [], []
        for source in sources:
            with (
                summary.skipping_errors(source, len(sources)),
                open_for_model(source, reading, expects, console) as opened,
            ):
                lines.append(opened.describe())
                facts_of_all.append(opened.summary())
        for _, reason in summary.failed:
            console.error(reason)
        console.result("\n".join(lines), {**facts_of_all[0], "scenes": facts_of_all})
        if summary.failed:
            raise typer.Exit(2)


def _installation() -> dict[str, Any]:
    from importlib import metadata

    import rasterio

    from rsisod.inference import devices

    libraries = {"python": platform.python_version(), "gdal": rasterio.__gdal_version__}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            libraries[name] = metadata.version(name)
    return {
        "version": __version__,
        "libraries": libraries,
        "cores": devices.allowed_cores(),
        "devices": devices.usable_devices(),
        "extras": {extra: all(map(find_spec, modules)) for extra, modules in EXTRAS.items()},
        "models": [_model(name) for name in MODEL_NAMES],
    }


def _model_info(model: str) -> "ModelInfo":
    from rsisod.inference import load_runtime

    with closing(load_runtime(model, "cpu")) as runtime:
        return runtime.info


def _model(name: str) -> dict[str, Any]:
    from rsisod.models.prompts import is_outline_model

    if name not in BUNDLED:
        return {"name": name, "bundled": False}
    info = _model_info(name)
    # A model of format 1 names its one data set, and EORSSD states no terms.
    only = {"name": info.provenance.get("data"), "terms": "none stated"}
    sources = info.provenance.get("sources", [only])
    task, classes = ("outline", ()) if is_outline_model(info.channels) else ("detect", info.classes)
    return {"name": name, "bundled": True, "task": task, "classes": classes, "sources": sources}


def _describe(facts: dict[str, Any]) -> str:
    rows = {
        "rsisod": [facts["version"]],
        "libraries": [f"{name} {version}" for name, version in facts["libraries"].items()],
        "devices": [f"cpu ({facts['cores']} cores)", *facts["devices"][1:]],
        "extras": [extra for extra, present in facts["extras"].items() if present] or ["none"],
        "bundled": [model["name"] for model in facts["models"] if model["bundled"]],
        "to train": [model["name"] for model in facts["models"] if not model["bundled"]],
    }
    lines = [f"{label:10} {', '.join(values)}" for label, values in rows.items()]
    for model in (model for model in facts["models"] if model["bundled"]):
        does = f"finds {', '.join(model['classes'])}"
        if model["task"] == "outline":
            does = "outlines the object in a box or under a point"
        lines.append(f"\n{model['name']} {does}. It learned from:")
        lines += [f"  {source['name']} (terms: {source['terms']})" for source in model["sources"]]
    return "\n".join(lines)

"""The `outline` command."""

from contextlib import closing
from typing import Annotated, Any

import typer

from rsisod.cli.closing_line import report_objects
from rsisod.cli.common import Device, Json, Quiet, Verbose, command
from rsisod.cli.parameters import typed_option, with_options
from rsisod.models.locate import OUTLINE_MODEL
from rsisod.options import LayerOptions, OutputOptions, ReadOptions


@with_options(LayerOptions, ReadOptions)
def outline(
    scene: Annotated[
        str, typer.Argument(metavar="SCENE", help="A raster, a folder of tiles or a URL.")
    ],
    *,
    boxes: Annotated[str, typed_option("FILE", "A vector file of rough boxes, or of points.")],
    model: Annotated[str, typed_option("NAME|FILE", "A model that outlines.")] = OUTLINE_MODEL,
    device: Device = "cpu",
    quiet: Quiet = False,
    json: Json = False,
    verbose: Verbose = False,
    **values: Any,
) -> None:
    """Outline the object in each box, or under each point.

    Each object keeps the attributes of its box, and gets the measures that detect gives.
    """
    with command(quiet=quiet, json=json, verbose=verbose) as console:
        from rsisod.interactive.outliner import Outliner
        from rsisod.scene import layer_name
        from rsisod.scene.opening import only_source

        reading, outputs = ReadOptions.pick(values), OutputOptions.pick(values)
        with closing(Outliner(model, device)) as outliner:
            found = outliner.run(only_source(scene, reading.crs), boxes, reading, outputs, console)
        for line in found.complaints(layer_name(boxes, "boxes")):
            console.message(line)
        report_objects(console, found.summary(), outputs)

"""Polygons from probabilities that are already known, without running the model again."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rasterio.windows import Window, subdivide

from rsisod.channels import Channel
from rsisod.options import ObjectOptions, OutputOptions, VectorizeOptions
from rsisod.output.probability_raster import BLOCK, open_probabilities
from rsisod.paths import StrPath
from rsisod.pipeline.blocks import TracedBlock
from rsisod.pipeline.checks import check_outputs
from rsisod.pipeline.provenance import with_object_options
from rsisod.pipeline.results import Results
from rsisod.pipeline.summary import Summary
from rsisod.progress import Reporter
from rsisod.scene import Block
from rsisod.scene.block import coarsened, widened
from rsisod.vector import Tracer


def vectorize_raster(
    path: StrPath, options: VectorizeOptions, reporter: Reporter, keep: bool = False
) -> Summary:
    """Trace a raster of probabilities, with the options stored in it where none is given."""
    outputs = OutputOptions.pick(vars(options))
    check_outputs(outputs, [Path(path)] if os.path.lexists(path) else [])
    with open_probabilities(path) as raster:
        record, georef, region = raster.record, raster.georef, raster.region
        chosen = ObjectOptions.pick(vars(options)).over(record.options)
        metadata = with_object_options(record.metadata, record.channels, chosen)
        blocks = trace_passes(raster.read, region, record.channels, record.scales, chosen, reporter)
        with Results(outputs, record.channels, chosen, metadata, keep) as results:
            results.open_layer(georef, record.scene)
            results.add(georef, region, record.scene, record.scales, blocks)
    return results.summary


def trace_passes(
    read: Callable[[Window, int], Block],
    region: Window,
    channels: Sequence[Channel],
    scales: Sequence[int],
    options: ObjectOptions,
    reporter: Reporter,
) -> Iterator[TracedBlock]:
    """Trace the pass at each scale block by block; `read` takes a box of its grid and its scale."""
    for finished, scale in enumerate(scales):
        tracer, whole = Tracer.of_pass(channels, options, scale, scales), coarsened(region, scale)
        boxes = subdivide(whole, BLOCK // scale, BLOCK // scale)
        for count, box in enumerate(boxes, 1):
            block = read(widened(box, tracer.margin, whole), scale)
            yield TracedBlock(scale, tracer(block, box), None)
            reporter.progress("Tracing", finished + count / len(boxes), len(scales))

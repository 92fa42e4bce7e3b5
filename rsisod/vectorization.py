"""Polygons from a saved saliency raster, without running the model again."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from rsisod.inference.local import Traced
from rsisod.progress import Reporter
from rsisod.results import Filters, Outputs, Results, Summary
from rsisod.vector import open_saliency, trace


def run_vectorization(
    path: Path, outputs: Outputs, filters: Filters, reporter: Reporter
) -> Summary:
    """Trace a saliency raster with the options stored in it, or with `filters` instead."""
    outputs.check([path])
    with open_saliency(path) as saliency:
        options = filters.apply_to(saliency.options)
        region = saliency.region

        def blocks() -> Iterator[Traced]:
            done = 0
            for block in saliency.blocks():
                yield Traced(trace(block, options.threshold), None)
                done += block.valid.size
                reporter.progress("Tracing", done, region.width * region.height)

        with Results(outputs, options, {"options": json.dumps(asdict(options))}) as results:
            results.open_layer(saliency.georef, saliency.scene_name)
            results.add(saliency.georef, region, saliency.scene_name, blocks())
    return results.summary

"""Refusing a run's outputs before any work is done."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from rsisod.errors import InputError, OutputError
from rsisod.options import DetectOptions, OutputOptions
from rsisod.output.staging import check_file
from rsisod.output.writer import check_output
from rsisod.scene import Source, layer_files


def check_outputs(
    outputs: OutputOptions, inputs: Collection[Path], model: Path | None = None
) -> None:
    """Refuse, before any work is done, whatever cannot or must not be written."""
    files = [path for path in (outputs.out, outputs.saliency, outputs.preview, model) if path]
    if any(re.match(r"/vsi\w+[/?]|[\w+]{2,}:/", path.as_posix()) for path in files):
        # Not repeated in the message, as it may hold a token.
        raise OutputError("an output cannot be a URL: write to a local path, then upload it")
    if outputs.out:
        check_output(outputs.out, layer=outputs.layer, overwrite=outputs.overwrite, inputs=inputs)
    for path in filter(None, (outputs.saliency, outputs.preview, model)):
        check_file(path, overwrite=outputs.overwrite, inputs=inputs)
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("two outputs have the same path: give each its own")


def check_detection(
    sources: Sequence[Source], model_files: Sequence[Path], options: DetectOptions
) -> None:
    """Do the same for a detection in `sources`."""
    if not sources:
        raise InputError("no scene was given: name a raster, a folder or a URL")
    if len(sources) > 1 and (options.saliency or options.preview):
        raise InputError(
            f"{'--saliency' if options.saliency else '--preview'} shows one scene or mosaic, and "
            f"these files make {len(sources)}: leave it out, or run them one at a time"
        )
    inputs = [*model_files, *(file for source in sources for file in source.files)]
    for layer in options.aoi, options.like, options.unlike:
        inputs += layer_files(layer)
    check_outputs(options, inputs, options.save_model)

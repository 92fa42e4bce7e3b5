"""`rsisod train`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rsisod.cli.common import Device, Json, Overwrite, Quiet, Verbose, command
from rsisod.cli.parameters import with_options
from rsisod.errors import InputError
from rsisod.options import ReadOptions


@with_options(ReadOptions)
def train(
    # An option takes one value, so the rest of `--images a.tif b.tif` arrives here.
    more_images: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    dataset: Annotated[
        str | None,
        Option(metavar="eorssd|orssd|DIR", help="Images with masks or COCO annotations."),
    ] = None,
    root: Annotated[
        Path | None, Option(metavar="DIR", help="Where the data sets lie, or are to go.")
    ] = None,
    images: Annotated[
        list[str] | None, Option(metavar="PATH...", help="Your rasters, or folders of them.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="PATH", help="Their objects: polygons or mask rasters.")
    ] = None,
    class_field: Annotated[
        str | None,
        Option(metavar="NAME|none", help="The labels' attribute with the class. [default: class]"),
    ] = None,
    *,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE", help="A network, or a model to fine-tune. [default: alnet-lite]"
        ),
    ] = None,
    config: Annotated[
        str | None, Option(metavar="FILE", help="YAML that changes the model's recipe.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run's folder. [default: runs/MODEL]")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the data.")] = None,
    max_time: Annotated[
        float | None, Option(metavar="MINUTES", help="Fit the schedule to this much training.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seed of weights and samples.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")] = False,
    device: Device = "auto",
    devices: Annotated[
        int | None, Option(metavar="N", help="GPUs or CPU processes that share each step.")
    ] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    json: Json = False,
    verbose: Verbose = False,
    **reading: Any,
) -> None:
    """Train a model on a data set, or on your own rasters and labels."""
    with command(quiet=quiet, json=json, verbose=verbose) as console:
        from rsisod import training

        if more_images and not images:
            raise InputError(
                f"{more_images[0]} follows no option: give it as --images or --dataset"
            )
        result = training.train(
            dataset,
            root=root,
            images=[*(images or ()), *(more_images or ())],
            labels=labels,
            class_field=class_field,
            **ReadOptions.pick(reading).given(),
            model=model,
            config=config,
            out=out,
            epochs=epochs,
            max_time=max_time,
            seed=seed,
            device=device,
            devices=devices,
            resume=resume,
            overwrite=overwrite,
            reporter=console,
        )
        console.result(
            f"model written to {result.out}: pass --model {result.out} to rsisod {result.command}",
            {"model": result.model, "out": result.out, "validation": result.scores},
        )

"""From examples on scenes to a model file that finds more like them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from rsisod.channels import Channel, wanted_classes
from rsisod.errors import InputError, SceneError
from rsisod.fewshot.chips import CHIP, Chip, Cutter, Role
from rsisod.fewshot.classifier import fit
from rsisod.fewshot.examples import Example, Examples, choose_scale
from rsisod.fewshot.features import extract
from rsisod.fewshot.graph import FeatureGraph
from rsisod.models.metadata import Band, Input, ModelInfo
from rsisod.options import DetectOptions, ReadOptions
from rsisod.output.staging import staged_file, writing
from rsisod.pipeline.opening import open_for_model
from rsisod.progress import Reporter
from rsisod.scene import OutsideAoiError, Scene, Source
from rsisod.scene.aoi import named_aoi
from rsisod.scene.extra_bands import colour_count, extra_bands, value_range, with_extra_bands

STAGE = "Learning"
VIEWS = 8  # chips of each of a few examples
EXAMPLE_CHIPS = (40, 150)  # the least and the most in all, of examples and of counter-examples
GROUND_CHIPS = 60
OVERLAP = 0.1  # of a window
SURE = 1.5  # the logit that an object's peak must reach, unless the examples are weak themselves
SMALL = 0.2  # of the median example's area, below which an object is a speck
SPECK = 320  # pixels of the network's input, from which none is


def learn(
    network: Path | None,
    base: ModelInfo,
    sources: Sequence[Source],
    options: DetectOptions,
    reporter: Reporter,
) -> tuple[bytes, str | None]:
    """Learn what `options.like` shows. The same inputs give the same model.

    Args:
        network: The ONNX file of the ALNet whose features it is built on.
        base: That network's description.
        sources: The scenes on which the examples may lie.
        options: The examples, and how to read the scenes.
        reporter: Hears how it is going.

    Returns:
        An ONNX model, and a line on the examples that were passed over, if any were.

    Raises:
        InputError: The examples, a scene that they lie on or the network cannot be used.
    """
    assert options.like is not None
    if network and base.architecture and base.window < CHIP:
        raise InputError(f"--like needs a model with a --window of {CHIP} or more")
    examples = Examples(options.like, options.unlike)
    wanted_classes([Channel(name, "object") for name in examples.classes], options.classes)
    reporter.progress(STAGE, 0, 1)
    info, placed = _open_scenes(examples, base, sources, options, reporter)
    note = examples.passed_over()
    every = [example for found in placed.values() for example in found]
    scale, zoom = choose_scale(every)
    graph = FeatureGraph(network, info.input.count, zoom)
    chips = _cut(placed, scale, zoom, reporter)
    samples = np.concatenate([chip.samples for chip in chips])
    labels = np.unique(samples["label"][samples["role"] == Role.EXAMPLE]).tolist()
    if not labels:
        raise InputError(f"{examples.name} has only slivers: draw each object's whole outline")
    window = base.window // zoom
    features = extract(graph, chips, window, lambda x: reporter.progress(STAGE, 0.2 + 0.7 * x, 1))
    classifier = fit(features, samples, labels)
    channels = [
        _channel(examples.classes[label], typical, _areas(every, label) / scale**2, zoom)
        for label, typical in zip(labels, classifier.typical, strict=True)
    ]
    wanted = sum(example.wanted for example in every)
    counts = {"examples": wanted, "counter_examples": len(every) - wanted}
    info = replace(
        info,
        channels=(*channels, Channel("contact", "contact")),
        window=window,
        overlap=round(window * OVERLAP),
        scales=(scale,),
        fusion="objects",
        provenance={
            **counts,
            "start": base.architecture,
            "sources": base.provenance.get("sources", []),
        },
    )
    reporter.progress(STAGE, 1, 1)
    for line in filter(None, [note, _describe(info, zoom)]):
        reporter.message(line)
    return graph.classifier(classifier.weights, classifier.bias, info), note


@contextmanager
def model_file(model: bytes, save_as: Path | None, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary file of a learned model, and save the model if the block succeeds.

    Saved earlier, it would stand in the way of the command that resumes an interrupted run.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(prefix="rsisod-"))
        paths = [Path(folder, save_as.name if save_as else "examples.onnx")]
        if save_as:
            paths.append(stack.enter_context(staged_file(save_as, overwrite)))
        for path in paths:
            with writing(save_as or path):
                path.write_bytes(model)
        yield paths[0]


def _open_scenes(
    examples: Examples,
    base: ModelInfo,
    sources: Sequence[Source],
    options: DetectOptions,
    reporter: Reporter,
) -> tuple[ModelInfo, dict[Scene, list[Example]]]:
    """Find the scenes that have examples. The first sets the bands and the resolution for all."""
    # As an AOI, the examples spare the look at other scenes, and at the rest of a large one.
    reading = replace(ReadOptions.pick(vars(options)), aoi=named_aoi(examples.box, examples.name))
    kept = {key: value for key, value in reading.given().items() if key in ("bands", "value_range")}
    info = ModelInfo(window=base.window, overlap=0, reading=kept)
    placed: dict[Scene, list[Example]] = {}
    errors = []
    for source in sources:
        try:
            scene = open_for_model(source, reading, info, reporter)
        except SceneError as error:  # Of several scenes, detection reports those that fail.
            errors.append(error)
            continue
        with scene:
            if not placed:
                takes = _input_of(scene)
                scene = with_extra_bands(scene, [band.range for band in takes.extra])
            if found := examples.on(scene):
                if not placed:
                    info = replace(info, input=takes, resolution=scene.georef.resolution)
                placed[scene] = found
    if len(errors) == len(sources):
        raise min(errors, key=lambda error: isinstance(error, OutsideAoiError))
    return info, placed


def _input_of(scene: Scene) -> Input:
    facts = scene.summary()
    extra = tuple(
        Band(index, name, facts["dtype"], value_range(scene, index))
        for index, name in extra_bands(scene).items()
    )
    colours = colour_count(scene)
    return Input(extra=extra, grey=colours == 1, lacks_blue=colours == 2)


def _cut(
    placed: dict[Scene, list[Example]], scale: int, zoom: int, reporter: Reporter
) -> list[Chip]:
    """Cut the chips of the examples, the counter-examples and the ground, in random order."""
    rng = np.random.default_rng(0)
    least, most = EXAMPLE_CHIPS
    total = sum(map(len, placed.values()))
    chips: list[Chip] = []
    views = max(min(VIEWS, most // total), math.ceil(least / total))
    for number, (scene, found) in enumerate(placed.items()):
        found = [example.coarsened(scale) for example in found]
        with scene.coarsened(scale) as imagery:
            cutter = Cutter(imagery, found, zoom, rng)
            for example in _some(found, math.ceil(most * len(found) / total), rng):
                chips += cutter.around(example, views)
                reporter.progress(STAGE, 0.2 * number / len(placed), 1)
            chips += cutter.ground(math.ceil(GROUND_CHIPS / len(placed)))
    return [chips[index] for index in rng.permutation(len(chips))]


def _some(examples: Sequence[Example], count: int, rng: np.random.Generator) -> list[Example]:
    """Choose at random, from each class in turn, so that a rare one keeps its examples."""
    turns: dict[int, int] = {}
    ranked = []
    for example in (examples[index] for index in rng.permutation(len(examples))):
        turns[example.label] = turn = turns.get(example.label, 0) + 1
        ranked.append((turn, example))
    return [example for _, example in sorted(ranked, key=lambda pair: pair[0])[:count]]


def _areas(examples: Sequence[Example], label: int) -> NDArray[np.float64]:
    return np.array([example.shape.area for example in examples if example.label == label])


def _channel(name: str, typical: float, areas: NDArray[np.float64], zoom: int) -> Channel:
    """Describe a class, with a minimum score and area that its own examples pass."""
    min_score = 1 / (1 + math.exp(-max(min(SURE, 0.8 * typical), 0)))
    min_area = min(SMALL * np.median(areas), 0.8 * areas.min(), SPECK / zoom**2)
    return Channel(name, "object", min_score=round(min_score, 2), min_area=round(min_area))


def _describe(info: ModelInfo, zoom: int) -> str:
    text = f"Learned from {info.provenance['examples']} examples"
    if count := info.provenance["counter_examples"]:
        text += f" and {count} counter-example{'s' * (count > 1)}"
    if extra := sum(band.range is not None for band in info.input.extra):
        text += f", on the colours and {extra} more band{'s' * (extra > 1)}"
    if zoom > 1 or info.scales != (1,):
        change = f"enlarged {zoom}" if zoom > 1 else f"reduced {info.scales[0]}"
        text += f", with the scene {change} times"
    return text

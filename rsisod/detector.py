"""The detector: a loaded model, and the pipeline from scenes to objects."""

import warnings
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Self

from affine import Affine
from rasterio.windows import Window

from rsisod.errors import InputError
from rsisod.inference import Runtime
from rsisod.inputs import LayerLike, ModelLike, SceneLike
from rsisod.models.metadata import ModelInfo
from rsisod.options import (
    DEFAULT_MODEL,
    DetectOptions,
    ModelOptions,
    ReadOptions,
    WindowOptions,
    documented,
)
from rsisod.paths import StrPath
from rsisod.pipeline.checks import check_detection
from rsisod.pipeline.journal import resume_folder
from rsisod.pipeline.loading import LoadedModel
from rsisod.pipeline.opening import open_for_model, trained_reading
from rsisod.pipeline.passes import plan_passes, workload
from rsisod.pipeline.prediction import Prediction
from rsisod.pipeline.provenance import describe_run
from rsisod.pipeline.results import Results
from rsisod.pipeline.scenes import Job, SceneQueue
from rsisod.pipeline.summary import Summary
from rsisod.progress import Reporter, counting, reporting
from rsisod.scene import Scene, Source, find_sources, scene_paths
from rsisod.scene.aoi import reading_aoi_once
from rsisod.scene.opening import only_source
from rsisod.vector import Objects

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@documented(ModelOptions)
class Detector:
    """A model that is loaded once, and then finds objects in any number of scenes.

    `model` may also be any torch module that maps N×3×H×W RGB to logits. A copy of it is run.

    Attributes:
        info: The model's channels, defaults and provenance.

    Raises:
        InputError: The model, the device or the scheduler cannot be used.

    Example:
        >>> with rsisod.Detector("alnet-lite") as detector:
        ...     objects = detector.detect("sample_tiles/rotterdam_tanks.tif", min_area=50)
        >>> len(objects)
        2
    """

    def __init__(
        self,
        model: ModelLike = DEFAULT_MODEL,
        *,
        model_input: str | None = None,
        window: int | None = None,
        device: str = "auto",
        scheduler: str | None = None,
    ) -> None:
        self._model = LoadedModel(ModelOptions.pick(locals()))
        self.info = self._model.runtime.info
        self._closed = False

    @property
    def runtime(self) -> Runtime:
        """What runs the model on single windows."""
        return self._model.runtime

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the model's threads, and leave the cluster if there is one."""
        self._closed = True
        self._model.close()

    @documented(DetectOptions)
    def detect(
        self,
        scene: SceneLike | Iterable[SceneLike],
        *,
        out: StrPath | None = None,
        like: LayerLike | None = None,
        unlike: LayerLike | None = None,
        save_model: StrPath | None = None,
        classes: Sequence[str] | None = None,
        threshold: float | None = None,
        min_score: float | None = None,
        sensitivity: float | None = None,
        min_area: float | None = None,
        max_area: float | None = None,
        simplify: float | None = None,
        layer: str = "objects",
        overwrite: bool = False,
        aoi: LayerLike | None = None,
        bbox: Sequence[float] | None = None,
        resolution: float | None = None,
        pixel_size: float | None = None,
        bands: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
        nodata: float | None = None,
        crs: str | None = None,
        transform: Affine | None = None,
        scales: Sequence[int] | None = None,
        overlap: int | None = None,
        saliency: StrPath | None = None,
        preview: StrPath | None = None,
        reporter: Reporter | None = None,
    ) -> "GeoDataFrame":
        """Find the objects in one scene or several.

        A scene is a path or URL, a folder of rasters, an open rasterio dataset, a NumPy array, a
        DataArray, a PIL image or a pystac Item. `transform` and `crs` place an array or an image.
        With `out`, an interrupted call on files can be resumed. `reporter` receives messages and
        progress in place of the progress bar; `rsisod.Reporter()` shows nothing.
        With `like`, it first learns from those polygons, which may lie outside `aoi`, and warns
        of any that it cannot use.

        Returns:
            One row an object, in the first scene's CRS. Among several scenes, one that cannot be
            read is left out with a warning, and listed in `attrs["failed"]`. `attrs["weaker"]` and
            `attrs["open_water"]` count what the minimum score and the rule of open sea left out.

        Raises:
            InputError: A scene, an output or an option cannot be used.

        Example:
            >>> detector = rsisod.Detector("alnet-lite")
            >>> detector.detect("sample_tiles/rotterdam_tanks.tif")["class"].tolist()
            ['other', 'other']
        """
        options = DetectOptions.pick(locals())
        with reporting(reporter) as reporter:
            summary = self.run(scene_paths(scene, transform), options, reporter, keep=True)
        for line in filter(None, [summary.passed_over, *(why for _, why in summary.failed)]):
            warnings.warn(line, stacklevel=2)
        frame = Objects.concat(summary.objects).to_frame()
        frame.attrs["failed"] = [name for name, _ in summary.failed]
        frame.attrs["weaker"], frame.attrs["open_water"] = summary.weaker, summary.open_water
        return frame

    def run(
        self,
        scenes: Sequence[StrPath],
        options: DetectOptions,
        reporter: Reporter,
        keep: bool = False,
    ) -> Summary:
        """Do the work of `detect`. Without `keep`, objects only stream to the outputs."""
        self._check_open()
        sources = find_sources(scenes, crs=options.crs)
        check_detection(sources, self._model.files.paths(), options)
        if options.like is None:
            return self._run(sources, options, reporter, keep)
        from rsisod.fewshot.learning import learn, model_file

        learned, note = learn(self._model.files.onnx, self.info, sources, options, reporter)
        given = self._model.options
        with (
            model_file(learned, options.save_model, options.overwrite) as path,
            Detector(path, device=given.device, scheduler=given.scheduler) as detector,
        ):
            return replace(detector._run(sources, options, reporter, keep), passed_over=note)

    def _run(
        self, sources: Sequence[Source], options: DetectOptions, reporter: Reporter, keep: bool
    ) -> Summary:
        info, reading = self._info_with(options), reading_aoi_once(ReadOptions.pick(vars(options)))
        metadata = describe_run(self._model, info, options)
        count, place = len(sources), None
        notes = [self.runtime.reading, trained_reading(reading, info)]

        def progress(finished_scenes: int, share: float) -> None:
            reporter.progress("Detecting", finished_scenes + share, count)

        with (
            resume_folder(options.out, options.layer) as folder,
            Results(options, info.channels, options, metadata, keep) as results,
            closing(
                SceneQueue(sources, self._model, info, reading, options, folder, metadata)
            ) as queue,
        ):
            for index, source in enumerate(sources):
                with results.summary.skipping_errors(source, count):
                    job = queue.take(index, reporter)
                    results.open_scene(job.scene, job.scales)
                    # Only now, so that a refusal is the only line printed.
                    if place != (place := job.runner.place):
                        notes.insert(0, f"Running on {place}")
                    for line in filter(None, notes):
                        reporter.message(line)
                    notes.clear()
                    _trace(job, results, reporter, partial(progress, index), alone=count == 1)
        return results.summary

    @documented(ReadOptions, WindowOptions)
    def predict(
        self,
        scene: SceneLike | Scene,
        *,
        aoi: LayerLike | None = None,
        bbox: Sequence[float] | None = None,
        resolution: float | None = None,
        pixel_size: float | None = None,
        bands: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
        nodata: float | None = None,
        crs: str | None = None,
        transform: Affine | None = None,
        scales: Sequence[int] | None = None,
        overlap: int | None = None,
        region: Window | None = None,
        reporter: Reporter | None = None,
    ) -> Prediction:
        """Return the probabilities of one scene or mosaic, which must fit into memory.

        `region` is a part of the working grid. An open `Scene` is read as it was opened.

        Raises:
            InputError: The scene or an option cannot be used.

        Example:
            >>> detector = rsisod.Detector("alnet-lite")
            >>> prediction = detector.predict("sample_tiles/rotterdam_tanks.tif")
            >>> bool(prediction.probability.max() > 0.99)
            True
        """
        options = DetectOptions.pick(locals())
        info, reading = self._info_with(options), ReadOptions.pick(vars(options))
        with ExitStack() as stack:
            reporter = stack.enter_context(reporting(reporter))
            if not isinstance(scene, Scene):
                source = only_source(scene, options.crs, transform)
                scene = open_for_model(source, reading, info, reporter)
            stack.enter_context(scene)
            region = Window(*map(round, (region or scene.region).flatten()))
            if region != region.crop(scene.height, scene.width) or 0 in region.flatten()[2:]:
                raise InputError(f"region must lie within {scene.width} × {scene.height} pixels")
            passes = plan_passes(scene, region, info, options, keep_probability=True)
            runner = self._model.runner(workload(passes))
            run, height = runner.run, runner.block_height
            blocks = chain.from_iterable(run(p, p.boxes(height), lambda _: None) for p in passes)
            total = sum(len(p.boxes(height)) for p in passes)
            counted = counting(blocks, "Predicting", total, reporter)
            return Prediction.gather(scene, region, passes, counted)

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("this Detector is closed: make a new one")

    def _info_with(self, options: WindowOptions) -> ModelInfo:
        self._check_open()
        return replace(self.info, **WindowOptions.pick(vars(options)).given())


def _trace(
    job: Job, results: Results, reporter: Reporter, progress: Callable[[float], None], alone: bool
) -> None:
    """Run one scene's blocks, and add its objects to the results."""
    with job.scene as scene:
        reporter.message(scene.describe())
        if job.resumed:
            reporter.message(f"Resuming an interrupted run, with {job.resumed:.0%} done")
        if not alone:  # Finish it first, so that a scene that breaks writes nothing.
            deque(job.blocks(progress), maxlen=0)
        with closing(job.blocks(progress)) as traced:
            results.add(scene.georef, scene.region, scene.name, job.scales, traced)

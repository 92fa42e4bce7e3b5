"""Where a run's objects go: the layer, the raster of probabilities, the preview, or the caller."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from rasterio.windows import Window

from rsisod._version import __version__
from rsisod.channels import Channel, class_names, wanted_classes
from rsisod.errors import SceneError
from rsisod.inference.devices import allowed_cores
from rsisod.options import ObjectOptions, OutputOptions
from rsisod.output.preview import Preview
from rsisod.output.probability_raster import ProbabilityWriter, RunRecord
from rsisod.output.style import class_colours
from rsisod.output.writer import Writer, open_writer
from rsisod.pipeline.blocks import TracedBlock, results_in_order
from rsisod.pipeline.summary import Summary
from rsisod.scene import Georeference, Scene
from rsisod.vector import Objects, Pieces, Vectorizer


class Results(ExitStack):
    """Makes objects of traced blocks and streams them out. Files appear on a clean exit."""

    def __init__(
        self,
        outputs: OutputOptions,
        channels: Sequence[Channel],
        options: ObjectOptions,
        metadata: Mapping[str, str],
        keep: bool,
    ) -> None:
        """With `keep`, the summary holds the objects as well."""
        super().__init__()
        self.summary = Summary(colours=class_colours(class_names(channels)))
        self._outputs, self._channels, self._keep = outputs, tuple(channels), keep
        self._options = ObjectOptions.pick(vars(options))
        wanted_classes(channels, options.classes)
        self._metadata = {**metadata, "rsisod_version": __version__}
        self._first: Georeference | None = None
        self._writer: Writer | None = None
        self._raster: ProbabilityWriter | None = None
        self._preview: Preview | None = None

    def open_layer(self, georef: Georeference, name: str) -> None:
        """Start the layer in the first scene's CRS, or check that a later scene can join it."""
        outputs = self._outputs
        if self._first is None:
            self._first = georef
            if outputs.out:
                self._writer = self.enter_context(
                    open_writer(
                        outputs.out,
                        layer=outputs.layer,
                        georef=georef,
                        classes=class_names(self._channels),
                        overwrite=outputs.overwrite,
                        metadata=self._metadata,
                    )
                )
        elif not (georef.on_earth and self._first.on_earth) and georef.crs != self._first.crs:
            kind = "a" if georef.on_earth else "a local" if georef.crs else "no"
            raise SceneError(
                f"{name} has {kind} CRS, unlike the first scene, so they "
                "cannot share a layer: run it on its own"
            )

    def open_scene(self, scene: Scene, scales: Sequence[int]) -> None:
        """Start every output of a scene that has passes at `scales`."""
        outputs, georef = self._outputs, scene.georef
        # The layer is opened last and so written first: if that fails, no other file is replaced.
        if outputs.preview:
            self._preview = self.enter_context(
                Preview(outputs.preview, scene, class_names(self._channels), outputs.overwrite)
            )
        if outputs.saliency:
            run = self._options, self._metadata, self._channels, tuple(scales)
            record = RunRecord(
                scene.name,
                *run,
                georef.stated_size,
                scene.region.flatten(),
                (scene.width, scene.height),
            )
            self._raster = self.enter_context(
                ProbabilityWriter(outputs.saliency, georef, record, outputs.overwrite)
            )
        self.open_layer(georef, scene.name)

    def add(
        self,
        georef: Georeference,
        region: Window,
        name: str,
        scales: Sequence[int],
        blocks: Iterable[TracedBlock],
    ) -> None:
        """Take all the blocks of one scene, and join, merge, measure and write its objects."""
        vectorizer = Vectorizer(georef, region, self._channels, self._options, name, scales)
        # One thread could not simplify and measure objects as fast as a GPU finds them.
        threads = max(allowed_cores() // 4, 1)
        with ThreadPoolExecutor(threads, thread_name_prefix="rsisod-objects") as pool:
            joined = ((vectorizer.join(self._save(b), b.scale), b.scale) for b in blocks)
            started = (pool.submit(vectorizer.to_objects, *finished) for finished in joined)
            for objects in results_in_order(started, ahead=threads):
                self._emit(objects)
        for objects in vectorizer.finish():
            self._emit(objects)
        self.summary.weaker += vectorizer.weaker
        self.summary.open_water += vectorizer.open_water
        if self._preview:
            self._preview.finish()
        if self._raster:
            self._raster.finish()

    def _save(self, traced: TracedBlock) -> list[Pieces]:
        """Save a block's probabilities if they are wanted, and pass its pieces on."""
        if self._raster and traced.block:
            self._raster.write(traced.block, traced.scale)
        return traced.layers

    def _emit(self, objects: Objects) -> None:
        assert self._first is not None
        # Counted last, as objects that have no place in the layer's CRS make their scene fail.
        kept = [objects.to_crs(self._first.crs)] if self._keep else []
        if self._writer:
            self._writer.write(objects)
        self.summary.objects += kept
        self.summary.classes.update(objects.columns["class"])
        if self._preview:
            self._preview.add(objects)

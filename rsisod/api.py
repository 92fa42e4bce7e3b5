"""`rsisod.detect` and `rsisod.vectorize`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from affine import Affine

from rsisod.detector import Detector
from rsisod.inputs import LayerLike, ModelLike, SceneLike
from rsisod.options import DEFAULT_MODEL, DetectOptions, ModelOptions, VectorizeOptions, documented
from rsisod.paths import StrPath
from rsisod.pipeline.vectorization import vectorize_raster
from rsisod.progress import Reporter, reporting
from rsisod.vector import Objects

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@documented(ModelOptions, DetectOptions)
def detect(
    scene: SceneLike | Iterable[SceneLike],
    *,
    model: ModelLike = DEFAULT_MODEL,
    model_input: str | None = None,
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
    window: int | None = None,
    saliency: StrPath | None = None,
    preview: StrPath | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    reporter: Reporter | None = None,
) -> "GeoDataFrame":
    """Load a model and find the objects in one or more scenes; see `Detector.detect`.

    Raises:
        InputError: A scene, the model, an output or an option cannot be used.

    Example:
        >>> objects = rsisod.detect("sample_tiles/rotterdam_tanks.tif", model="alnet-lite")
        >>> len(objects), objects.crs.to_epsg()
        (2, 32631)
    """
    given = dict(locals())
    options = DetectOptions.pick(given)
    with Detector(**vars(ModelOptions.pick(given))) as detector:
        return detector.detect(scene, **vars(options), transform=transform, reporter=reporter)


@documented(VectorizeOptions)
def vectorize(
    saliency: StrPath,
    *,
    out: StrPath | None = None,
    classes: Sequence[str] | None = None,
    threshold: float | None = None,
    min_score: float | None = None,
    sensitivity: float | None = None,
    min_area: float | None = None,
    max_area: float | None = None,
    simplify: float | None = None,
    layer: str = "objects",
    overwrite: bool = False,
    reporter: Reporter | None = None,
) -> "GeoDataFrame":
    """Redo the polygons from a raster that `detect` saved as `saliency`.

    An option that is left out takes the value that `detect` used.

    Raises:
        InputError: The raster, the output or an option cannot be used.

    Example:
        >>> scene = "sample_tiles/rotterdam_tanks.tif"
        >>> found = rsisod.detect(scene, model="alnet-lite", saliency="saliency.tif")
        >>> bool(rsisod.vectorize("saliency.tif", threshold=0.9).area.sum() < found.area.sum())
        True
    """
    options = VectorizeOptions.pick(locals())
    with reporting(reporter) as reporter:
        summary = vectorize_raster(saliency, options, reporter, keep=True)
    return Objects.concat(summary.objects).to_frame()

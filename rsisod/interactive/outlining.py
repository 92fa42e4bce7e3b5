"""`rsisod.outline`."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from affine import Affine

from rsisod.inputs import LayerLike, SceneLike
from rsisod.interactive.outliner import Outliner
from rsisod.models.locate import OUTLINE_MODEL
from rsisod.options import LayerOptions, ReadOptions, documented
from rsisod.paths import StrPath
from rsisod.progress import Reporter, reporting
from rsisod.scene import layer_name
from rsisod.scene.opening import only_source

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@documented(LayerOptions, ReadOptions)
def outline(
    scene: SceneLike,
    boxes: LayerLike,
    *,
    model: StrPath = OUTLINE_MODEL,
    out: StrPath | None = None,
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
    device: str = "cpu",
    reporter: Reporter | None = None,
) -> "GeoDataFrame":
    """Outline the object in each of some rough boxes, or under each of some points.

    Args:
        scene: One raster or mosaic, in any form that `detect` takes.
        boxes: A vector file, a GeoDataFrame, shapely geometry or bounds. Whatever is not a single
            point stands for the rectangle round it. Without a CRS, it is in the scene's.
        model: `alnet-outline`, or a model trained from it.
        transform: With `crs`, it places an array or an image.
        device: `cpu`, `cuda`, `mps` or `auto`.
        reporter: Receives messages and progress.

    Returns:
        One row for each box, under the same index and in the scene's CRS, with its attributes and
        the columns that `detect` gives. A box that is off the scene, in nodata or too small is
        left out with a warning, and listed in `attrs["left_out"]`.

    Raises:
        InputError: The scene, the model or the output cannot be used, or none of the boxes can.

    Example:
        >>> box = (593_262, 5_750_156, 593_307, 5_750_198)
        >>> tank = rsisod.outline("sample_tiles/rotterdam_tanks.tif", box)
        >>> round(tank["width_m"][0])
        41
    """
    given = dict(locals())
    reading, outputs = ReadOptions.pick(given), LayerOptions.pick(given)
    with closing(Outliner(model, device)) as outliner, reporting(reporter) as reporter:
        source = only_source(scene, reading.crs, transform)
        found = outliner.run(source, boxes, reading, outputs, reporter)
    for line in found.complaints(layer_name(boxes, "boxes")):
        warnings.warn(line, stacklevel=2)
    return found.to_frame()

"""The scenes and the trivial model that the speed benchmarks make for themselves."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.parser
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio.windows import Window

from rsisod.scene import open_scene

SAMPLE_TILE = Path(__file__).parents[1] / "sample_tiles" / "rotterdam_tanks.tif"
TILE = 512


def write_scene(
    path: Path, side: int, draw: Callable[[range], NDArray[np.uint8]], tiled: bool = True
) -> Path:
    """Write a square 0.5 m RGB GeoTIFF, compressed with deflate; `draw` makes a range of rows."""
    with rasterio.open(
        path,
        "w",
        "GTiff",
        width=side,
        height=side,
        count=3,
        dtype="uint8",
        crs="EPSG:32631",
        transform=Affine(0.5, 0, 500_000, 0, -0.5, 5_700_000),
        compress="deflate",
        zlevel=1,
        num_threads="all_cpus",
        bigtiff="yes",
        **({"tiled": True, "blockxsize": TILE, "blockysize": TILE} if tiled else {}),
    ) as scene:
        for top in range(0, side, TILE):
            rows = range(top, min(top + TILE, side))
            scene.write(draw(rows), window=Window(0, top, side, len(rows)))
    return path


def harbour(path: Path, side: int) -> Path:
    """Write real imagery: a sample tile among its mirror images."""
    with open_scene(SAMPLE_TILE) as tile:
        rgb = tile.read(tile.region).rgb
    rows_of = np.pad(np.arange(rgb.shape[1]), (0, side), "symmetric")
    band = np.pad(rgb, [(0, 0), (0, 0), (0, side)], "symmetric")[:, :, :side]
    return write_scene(path, side, lambda rows: band[:, rows_of[rows]])


def river_and_specks(path: Path, side: int, tiled: bool) -> Path:
    """Write red shapes: a river from corner to corner, and a speck in every 40 × 40 pixels."""
    specks = np.arange(side) % 40 // 6 == 1

    def draw(rows: range) -> NDArray[np.uint8]:
        rgb = np.full((3, len(rows), side), 60, np.uint8)
        for red, row in zip(rgb[0], rows, strict=True):
            middle = round(row + 300 * np.sin(row / 400))
            red[max(middle - 40, 0) : middle + 40] = 220
            if specks[row]:
                red[specks] = 220
        return rgb

    return write_scene(path, side, draw, tiled)


def red_channel_model(path: Path) -> Path:
    """Write a model that costs next to nothing, so that the pipeline itself is measured."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17]>
        red (float[n, 3, 384, 384] image) => (float[n, 1, 384, 384] probability)
        <int64[1] first = {0}>
        { probability = Gather <axis = 1> (image, first) }
    """)
    onnx.save(model, path)
    return path

"""The scenes and the trivial model that the speed benchmarks make for themselves."""

from collections.abc import Callable
from pathlib import Path

import geopandas
import numpy as np
import onnx.parser
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from rasterio.windows import Window
from references import labelled_scenes

from rsisod.datasets.coco import CocoAnnotations, read_coco
from rsisod.scene import open_scene

SAMPLE_TILE = Path(__file__).parents[1] / "sample_tiles" / "rotterdam_tanks.tif"
TILE = 512
AIRPORT = 2560  # pixels a side


def write_scene(
    path: Path,
    side: int,
    draw: Callable[[range], NDArray[np.uint8]],
    tiled: bool = True,
    height: int | None = None,
) -> Path:
    """Write a 0.5 m RGB GeoTIFF, compressed with deflate; `draw` makes a range of rows."""
    height = height or side
    with rasterio.open(
        path,
        "w",
        "GTiff",
        width=side,
        height=height,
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
        for top in range(0, height, TILE):
            rows = range(top, min(top + TILE, height))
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


def _airports(split: str) -> CocoAnnotations:
    return read_coco(labelled_scenes(split) / "airports")


def airports(path: Path, split: str, side: int | None = None) -> Path:
    """Write the benchmark's six airports, three across and two down, or a `side` of the first."""
    pictures = [np.asarray(Image.open(image.path)) for image in _airports(split).images]
    rgb = np.vstack([np.hstack(pictures[:3]), np.hstack(pictures[3:])]).transpose(2, 0, 1)
    if side:
        left, top = _corner(split, side)
        rgb = rgb[:, top : top + side, left : left + side]
    return write_scene(path, rgb.shape[2], lambda rows: rgb[:, rows], height=rgb.shape[1])


def _corner(split: str, side: int) -> NDArray[np.int_]:
    """Return the top left of the square round the first airport's aircraft."""
    middle = np.median([item.bounds[:2] for item in _airports(split).images[0].objects], axis=0)
    return (middle - side / 2).clip(0, AIRPORT - side).astype(int)


def aircraft(scene: Path, split: str) -> geopandas.GeoSeries:
    """Return the boxes of the aircraft in what `airports` wrote."""
    with rasterio.open(scene) as file:
        origin = _corner(split, file.width) if file.width < AIRPORT else 0
        bounds = [
            np.add(item.bounds, np.tile(AIRPORT * np.array([place % 3, place // 3]) - origin, 2))
            for place, image in enumerate(_airports(split).images)
            for item in image.objects
        ]
        boxes = geopandas.GeoSeries(shapely.box(*np.transpose(bounds)), crs=file.crs)
        inside = boxes[boxes.within(shapely.box(0, 0, file.width, file.height))]
        return inside.affine_transform(file.transform.to_shapely())


def chips(folder: Path, count: int) -> Path:
    """Write JPEGs of 256 pixels, cut from the test split's airports at seeded places."""
    folder.mkdir()
    rng, pictures = np.random.default_rng(0), [Image.open(i.path) for i in _airports("test").images]
    for number, corner in enumerate(rng.integers(0, AIRPORT - 256, (count, 2))):
        pictures[number % 6].crop([*corner.tolist(), *(corner + 256).tolist()]).save(
            folder / f"{number:04}.jpg"
        )
    return folder


def box_lattice(count: int) -> geopandas.GeoSeries:
    """Return squares of 12 m, 20 m apart."""
    x, y = 20 * np.array(np.divmod(np.arange(count), 300)) + [[500_000], [5_700_000]]
    return geopandas.GeoSeries(shapely.box(x, y, x + 12, y + 12), crs=32631)


def boxes_on(scene: Path, count: int, seed: int) -> geopandas.GeoSeries:
    """Return boxes of 30 to 150 pixels at random places."""
    rng = np.random.default_rng(seed)
    with rasterio.open(scene) as file:
        corners = rng.uniform(0, min(file.shape) - 150, (count, 2))
        boxes = shapely.box(*corners.T, *(corners + rng.uniform(30, 150, (count, 2))).T)
        return geopandas.GeoSeries(boxes, crs=file.crs).affine_transform(
            file.transform.to_shapely()
        )

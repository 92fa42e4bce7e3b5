"""What `rsisod.plot` draws, judged by the pixels of the figure."""

import geopandas
import matplotlib
import numpy as np
import pyproj
import pytest
import shapely
from affine import Affine
from matplotlib import pyplot
from rasterio.control import GroundControlPoint

import rsisod
from rsisod.output.style import COLOURS
from tests.scene.rasters import ORIGIN, UTM, write

matplotlib.use("agg")

BLUE = (10, 10, 200)
PICTURE = np.full((3, 120, 160), 90, "uint8")
PICTURE[:, 20:50, 30:70] = np.reshape(BLUE, (3, 1, 1))
AROUND_BLUE = shapely.box(30, 20, 70, 50)
CORNERS = [(0, 0), (160, 0), (0, 120), (160, 120)]
GRIDS = {
    "north up": (ORIGIN, UTM),
    "south up": (ORIGIN @ Affine.scale(1, -1), UTM),
    "rotated": (ORIGIN @ Affine.rotation(30), UTM),
    "feet": (Affine(3, 0, 11e6, 0, -3, 3.6e6), "EPSG:2283"),
    "Mercator at 60° N": (Affine(20, 0, 0, 0, -20, 8.4e6), "EPSG:3857"),
    "degrees across 180°": (Affine(2e-4, 0, 179.99, 0, -1e-4, 60), "EPSG:4326"),
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def objects_on(grid, crs, name="ship"):
    shape = shapely.affinity.affine_transform(AROUND_BLUE, grid.to_shapely())
    return geopandas.GeoDataFrame({"class": [name]}, geometry=[shape], crs=crs)


def assert_outlines_the_blue(ax):
    ax.figure.set_dpi(150)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[..., :3]
    blue, line = (np.argwhere((pixels == colour).all(axis=2)) for colour in (BLUE, COLOURS["ship"]))
    for end in np.min, np.max:
        np.testing.assert_allclose(end(line, axis=0), end(blue, axis=0), atol=12)
    return blue


def scale_bar(ax):
    (bar,) = ax.artists
    return bar.size_bar.get_children()[0].get_width(), bar.txt_label.get_text()


@pytest.mark.parametrize("name", GRIDS)
def test_outlines_lie_on_their_objects_and_the_bar_is_true(name):
    grid, crs = GRIDS[name]
    objects = objects_on(grid, crs).to_crs(3832 if "180" in name else 4326)
    ax = rsisod.plot(objects, PICTURE, transform=grid, crs=crs, legend=False)
    assert_outlines_the_blue(ax)
    width, label = scale_bar(ax)
    x, y = grid @ (80, 60)
    ends = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform([x, x + width], [y, y])
    metres = pyproj.Geod(ellps="WGS84").line_length(*ends)
    assert metres == pytest.approx(float(label.removesuffix(" m")), rel=0.005)
    assert ax.get_aspect() == pytest.approx(2 if "180" in name else 1, rel=0.01)
    assert not ax.yaxis_inverted()


@pytest.mark.parametrize(("pixel_size", "bar"), [(None, (20, "20 px")), (50, (40, "2 km"))])
def test_a_plain_picture_is_upright(pixel_size, bar):
    objects = objects_on(Affine.identity(), None)
    ax = rsisod.plot(objects, PICTURE, pixel_size=pixel_size, legend=False)
    assert assert_outlines_the_blue(ax)[:, 0].mean() < ax.figure.bbox.height / 2
    assert scale_bar(ax) == bar


def test_a_scene_with_control_points(tmp_path):
    grid = ORIGIN @ Affine.rotation(50)
    points = [GroundControlPoint(row, col, *grid @ (col, row)) for col, row in CORNERS]
    scene = write(tmp_path / "a.tif", PICTURE, transform=None, gcps=points)
    assert_outlines_the_blue(rsisod.plot(objects_on(grid, UTM), scene, legend=False))


def test_a_large_scene_is_reduced_and_an_aoi_frames_it():
    large, grid = PICTURE.repeat(30, 1).repeat(30, 2), ORIGIN @ Affine.scale(1 / 30)
    area = (500_010, 4_999_920, 500_150, 4_999_990)
    ax = rsisod.plot(
        objects_on(ORIGIN, UTM), large, transform=grid, crs=UTM, aoi=area, legend=False
    )
    assert_outlines_the_blue(ax)
    assert max(ax.images[0].get_size()) <= 2048
    np.testing.assert_allclose(
        [*ax.get_xlim(), *ax.get_ylim()], np.take(area, [0, 2, 1, 3]), atol=0.2
    )


def test_the_legend_counts_classes_and_shows_their_names_as_text():
    shapes = [AROUND_BLUE, AROUND_BLUE.exterior, AROUND_BLUE.centroid, AROUND_BLUE, None]
    classes = ["_roof", "$a^$", None, "_roof", "lost"]
    _, given = pyplot.subplots()
    ax = rsisod.plot(geopandas.GeoDataFrame({"Class": classes}, geometry=shapes), ax=given)
    ax.figure.canvas.draw()
    assert ax is given
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert texts == ["$a^$ (1)", "_roof (2)", "other (1)"]


def test_an_object_on_the_far_side_of_the_earth_is_not_drawn():
    near = objects_on(ORIGIN, UTM).to_crs(4326).geometry[0]
    far = shapely.box(near.bounds[0] + 88, 0, near.bounds[0] + 92, 1)
    objects = geopandas.GeoDataFrame({"class": ["ship"] * 2}, geometry=[near, far], crs=4326)
    ax = rsisod.plot(objects, PICTURE, transform=ORIGIN, crs=UTM, legend=False)
    assert len(ax.collections[0].get_segments()) == 1
    assert_outlines_the_blue(ax)


def test_no_objects_and_no_data():
    ax = rsisod.plot(objects_on(ORIGIN, UTM)[:0], PICTURE, nodata=90, scale_bar=False)
    assert ax.get_legend() is None
    assert not ax.artists
    assert np.count_nonzero(ax.images[0].get_array()[..., 3]) == 30 * 40


def test_what_cannot_be_drawn_leaves_no_figure():
    objects = objects_on(ORIGIN, UTM)
    for arguments, cause in [
        ((None,), "nothing to plot"),
        ((objects, PICTURE), "give it crs="),
        ((PICTURE, objects), "objects= takes a vector file"),
        ((None, objects), "cannot be of type geopandas.GeoDataFrame"),
    ]:
        with pytest.raises(rsisod.InputError, match=cause):
            rsisod.plot(*arguments)
    assert not pyplot.get_fignums()

import pytest

from tests.datasets.rasters import pixels, write_layer, write_raster


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache, and no RSISOD_DATA."""
    monkeypatch.delenv("RSISOD_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "rsisod"


@pytest.fixture
def image(tmp_path):
    return write_raster(tmp_path / "images" / "scene.tif", pixels())


@pytest.fixture
def labels(tmp_path):
    return write_layer(tmp_path / "labels.gpkg")

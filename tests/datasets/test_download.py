import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from rsisod.datasets import ORSSD
from rsisod.datasets.catalog import BENCHMARKS, blob_id, find_pairs
from rsisod.errors import DatasetError
from tests.datasets.folders import write_pairs


@pytest.fixture
def served(tmp_path, cache, monkeypatch):
    """ORSSD's three files, with 10 and 2 images, served on loopback."""
    site = tmp_path / "site"
    site.mkdir()
    for split, numbers in ("train", range(10, 20)), ("test", [20, 21]):
        write_pairs(tmp_path / split / "x/Images", tmp_path / split / "x/GT", numbers)
        shutil.make_archive(site / split, "zip", tmp_path / split)
    (site / "ORSSD-test.txt").write_bytes(b"0020\r\n0021\r\n")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    benchmark = replace(
        BENCHMARKS["orssd"],
        url=f"http://127.0.0.1:{server.server_port}",
        files={name: blob_id(site / name) for name in BENCHMARKS["orssd"].files},
        train_size=10,
        test_size=2,
    )
    monkeypatch.setitem(BENCHMARKS, "orssd", benchmark)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield site
    server.shutdown()
    server.server_close()


def test_blob_id_is_gits(tmp_path):
    (tmp_path / "file").write_bytes(b"hello\n")
    assert blob_id(tmp_path / "file") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_a_missing_data_set_is_downloaded_once(served, cache):
    assert [pair.id for pair in find_pairs("orssd", None, "test")] == ["0020", "0021"]
    assert [path.name for path in cache.iterdir()] == ["ORSSD"]
    shutil.rmtree(served)
    assert len(find_pairs("ORSSD", None, "train")) == 9


@pytest.mark.parametrize("root", ["data", "data/ORSSD"])
def test_download_into_root(served, tmp_path, root):
    (tmp_path / root).mkdir(parents=True)
    dataset = ORSSD(tmp_path / root, "test", download=True)
    assert dataset.pairs[0].image == tmp_path / "data/ORSSD/test/x/Images/0020.png"


def test_a_failed_download_leaves_nothing(served, cache, monkeypatch):
    monkeypatch.setitem(BENCHMARKS, "orssd", replace(BENCHMARKS["orssd"], test_size=3))
    with pytest.raises(DatasetError, match="10 training and 2 test images, not 10 and 3"):
        ORSSD(download=True)
    (served / "test.zip").write_bytes(b"an error page")
    with pytest.raises(DatasetError, match=r"test\.zip has a wrong checksum"):
        ORSSD(download=True)
    (served / "test.zip").unlink()
    with pytest.raises(DatasetError, match=r"cannot download ORSSD .*404.*--root"):
        ORSSD(download=True)
    assert list(cache.iterdir()) == []

import shutil
import socket
import subprocess
import sys
import threading
import time

import distributed
import numpy as np
import onnx
import pytest
import rioxarray

import rsisod
from rsisod.errors import InputError
from rsisod.pipeline import cluster
from tests.fewshot.scenes import assert_finds, field, write
from tests.inference.helpers import At, assert_same_objects, blobs, write_scene
from tests.onnx_models import red_model

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def dask(tmp_path_factory):
    """A scheduler and two workers in a folder of their own; yields a client and the workers."""
    folder = tmp_path_factory.mktemp("dask")
    meeting = folder / "scheduler.json"

    def start(program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *arguments]
        return subprocess.Popen([*command, "--scheduler-file", meeting], cwd=folder)

    scheduler = start("scheduler", "--port", "0")
    workers = {n: start("worker", "--name", n, "--nthreads", "1", "--no-nanny") for n in "ab"}
    try:
        with distributed.Client(scheduler_file=meeting, set_as_default=False, timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            known = client.scheduler_info()["workers"]
            yield client, {address: workers[worker["name"]] for address, worker in known.items()}
    finally:
        for process in [*workers.values(), scheduler]:
            process.kill()
            process.wait()


def test_workers_give_the_local_result_even_if_one_is_lost(tmp_path, monkeypatch, context, dask):
    client, workers = dask
    # The workers run elsewhere, so these relative paths mean nothing to them.
    monkeypatch.chdir(tmp_path)
    shutil.copy(context, "model.onnx")
    write_scene("scene.tif", blobs(16 * 512, 40))
    options = {"model": "model.onnx", "scheduler": client.scheduler.address}
    local = rsisod.detect("scene.tif", model="model.onnx")

    assert_same_objects(rsisod.detect("scene.tif", **options, saliency="saliency.tif"), local)
    assert_same_objects(rsisod.vectorize("saliency.tif"), local)

    lazy = rioxarray.open_rasterio("scene.tif").load().chunk(y=3000).copy()
    lazy.data = lazy.data.map_blocks(lambda block: block)
    assert_same_objects(rsisod.detect(lazy, **options), local)
    place = {"transform": lazy.rio.transform(), "crs": lazy.rio.crs}
    assert_same_objects(
        rsisod.detect(lazy.values, **place, **options).assign(scene=local.scene), local
    )

    small = [write_scene(f"small-{n}.tif", blobs(50, 60, seed=n)) for n in range(8)]
    assert_same_objects(rsisod.detect(small, **options), rsisod.detect(small, model="model.onnx"))

    write_scene("moved.tif", blobs(40, 40))
    with pytest.raises(InputError, match=r"on a Dask worker, .*moved.tif does not exist"):
        rsisod.detect("moved.tif", **options, reporter=At(0, (tmp_path / "moved.tif").unlink))

    def kill_a_worker_with_work():
        work = {**client.has_what(), **{k: v for k, v in client.processing().items() if v}}
        busiest = max(work, key=lambda address: sum("run_task" in key for key in work[address]))
        workers[busiest].kill()

    disturbed = rsisod.detect("scene.tif", **options, reporter=At(0.01, kill_a_worker_with_work))
    assert_same_objects(disturbed, local)
    assert len(client.nthreads()) == 1


@pytest.mark.slow
def test_workers_run_learned_models_and_those_from_elsewhere(tmp_path, dask):
    address = dask[0].scheduler.address
    image, squares = field(["wet"])
    scene = write(tmp_path / "scene.tif", image, ("red", "green", "blue", "nir"))
    assert_finds(rsisod.detect(scene, like=squares[:2], scheduler=address), squares)

    path = red_model(tmp_path / "model.onnx")
    graph = onnx.load(path)
    graph.graph.node[0].output[0] = "red"
    graph.graph.node.append(onnx.helper.make_node("Sub", ["red", "middle"], ["saliency"]))
    graph.graph.initializer.append(
        onnx.numpy_helper.from_array(np.full((64, 64), 128, "f4"), "middle")
    )
    onnx.save(graph, path, save_as_external_data=True, location="model.onnx.data")
    assert (tmp_path / "model.onnx.data").exists()
    options = {"scene": write_scene(scene, blobs(90, 90)), "model": path, "model_input": "0-255"}
    assert_same_objects(rsisod.detect(**options, scheduler=address), rsisod.detect(**options))


def test_no_scheduler(tmp_path, monkeypatch, red):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    scene = write_scene(tmp_path / "scene.tif", blobs(40, 40))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            rsisod.detect(scene, model=red, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_an_interrupt_ends_several_scenes_that_wait_for_workers(tmp_path, monkeypatch, red):
    monkeypatch.setattr("rsisod.pipeline.scenes.STOP_SECONDS", 0.2)
    scenes = [write_scene(tmp_path / f"{n}.tif", blobs(50, 60, seed=n)) for n in range(4)]
    options = {
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as local:

        def interrupt():
            time.sleep(0.5)  # for the later scenes to send their tasks
            raise KeyboardInterrupt

        with rsisod.Detector(red, scheduler=local.scheduler_address) as detector:
            with distributed.Client(local, set_as_default=False) as client:
                client.retire_workers(list(client.nthreads()), close_workers=True)
            with pytest.raises(KeyboardInterrupt):
                detector.detect(scenes, reporter=At(0, interrupt))
        for thread in threading.enumerate():
            if "rsisod-scene" in thread.name:
                thread.join(30)
                assert not thread.is_alive()

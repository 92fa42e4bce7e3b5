"""`rsisod serve`, through the pipes of a real process."""

import io
import json
import os
import select
import subprocess
import sys
import threading
from itertools import count

import geopandas
import numpy as np
import psutil
import pytest
import shapely

from rsisod.interactive import server
from rsisod.interactive.engine import _overlap
from rsisod.interactive.server import Method, Server
from tests.interactive.scenes import CRS, SHAPES, iou, on_map, rough_box, write_scene

SERVE = [sys.executable, "-m", "rsisod", "serve"]
BLOCK = on_map(SHAPES["block"])
BOX = rough_box(BLOCK).wkt


class Client:
    def __init__(self, process):
        self.process, self._ids, self._lines = process, count(), []
        assert self.read()["ready"]

    def read(self):
        return json.loads(self.process.stdout.readline())

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params}
        self.write(json.dumps(request, default=str).encode())
        return request["id"]

    def wait(self, key, *fields):
        """Return the first line about a request that has one of the fields, or its last."""
        while True:
            for index, line in enumerate(self._lines):
                if line["id"] == key and line.keys() & {"result", "error", *fields}:
                    return self._lines.pop(index)
            self._lines.append(self.read())

    def ask(self, method, **params):
        line = self.wait(self.send(method, **params))
        return line.get("result", line.get("error"))


@pytest.fixture(scope="module")
def client():
    with subprocess.Popen(SERVE, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Client(process)
    assert process.returncode == 0


@pytest.fixture
def outline(client, scene, red_outliner):
    def ask(geometry=BOX, scene=scene, **params):
        options = {"model": red_outliner}
        return client.ask("outline", scene=scene, geometry=geometry, options=options, **params)

    return ask


def shapes_of(answer):
    return [shapely.from_wkt(each["geometry"]) for each in answer["objects"]]


@pytest.mark.parametrize("crs", [None, CRS, "EPSG:4326"])
@pytest.mark.parametrize("prompt", [rough_box(BLOCK), BLOCK.centroid])
def test_outline_answers_in_the_crs_of_the_request(outline, crs, prompt):
    prompt, block = geopandas.GeoSeries([prompt, BLOCK], crs=CRS).to_crs(crs or CRS)
    answer = outline(prompt.wkt, geometry_crs=crs, **{"class": "shed"})
    assert iou(*shapes_of(answer), block) > 0.97
    properties = answer["objects"][0]["properties"]
    assert (properties["class"], properties["truncated"]) == ("shed", False)
    assert properties["area_m2"] == pytest.approx(450, rel=0.02)


@pytest.mark.parametrize(
    "line",
    [b"outline", b"\xff\xfe", b"[1]", b'{"method": "open"}', b'{"id": true}', b"[" * 100_000],
    ids=lambda line: repr(line[:20]),
)
def test_it_survives_a_line_that_is_no_request(client, outline, line):
    client.write(line)
    assert client.wait(None)["error"]["kind"] == "request"
    assert len(outline()["objects"]) == 1


@pytest.mark.parametrize(
    ("method", "params", "kind", "words"),
    [
        ("trace", {}, "request", "choose from open, close, outline"),
        ("outline", {"geometry": 5}, "request", "geometry must be text"),
        ("outline", {"geometry": "POINT(1"}, "request", "not the WKT"),
        ("outline", {"geometry": BOX, "box": 1}, "request", "no param 'box'"),
        ("outline", {"geometry": BOX, "geometry_crs": "flat"}, "request", "geometry_crs must"),
        ("outline", {"geometry": "POINT(NaN 1)"}, "input", "not a finite number"),
        ("outline", {"geometry": "POINT EMPTY"}, "input", "has no geometry"),
        ("outline", {"geometry": "POINT(1 1)"}, "input", "the point lies outside the scene"),
        ("outline", {"geometry": BOX, "scene": "absent.tif"}, "input", "absent.tif"),
        ("open", {"options": {"bands": "a,b"}}, "input", "--bands takes"),
        ("open", {"options": [1]}, "request", "must be a JSON object"),
        ("detect", {"options": {"out": "objects.gpkg"}}, "request", "no option 'out'"),
        ("like", {"like": BOX}, "request", "a list of WKT"),
        ("cancel", {}, "request", "the id of a request"),
    ],
)
def test_a_bad_request_names_its_cause(client, scene, red_outliner, method, params, kind, words):
    error = client.ask(method, **{"scene": scene, "options": {"model": red_outliner}} | params)
    assert error["kind"] == kind
    assert words in error["message"]


def test_only_an_opened_scene_is_held_and_a_changed_one_is_read_anew(
    client, outline, red_outliner, tmp_path
):
    scene = write_scene(tmp_path / "scene.tif", [SHAPES["block"]])

    def is_held():
        return str(scene) in [file.path for file in psutil.Process(client.process.pid).open_files()]

    assert (len(outline(scene=scene)["objects"]), is_held()) == (1, False)
    opened = client.ask("open", scene=scene, options={"model": red_outliner})
    assert (opened["bounds"], is_held()) == ([500_000, 4_999_800, 500_300, 5_000_000], True)
    assert (client.ask("close", scene=scene), is_held()) == ({}, False)
    smaller = shapely.box(40, 50, 70, 80)
    write_scene(scene, [smaller])
    assert iou(*shapes_of(outline(scene=scene)), on_map(smaller)) > 0.97
    assert psutil.Process(client.process.pid).net_connections("all") == []


def test_detect_looks_in_the_view(client, scene, red):
    view = on_map(shapely.box(0, 0, 200, 200)).wkt
    answer = client.ask("detect", scene=scene, options={"model": red}, aoi=view)
    assert [shape.equals(BLOCK) for shape in shapes_of(answer)] == [True]


def test_like_finds_the_others(client, tmp_path):
    blocks = [shapely.box(x, y, x + 40, y + 30) for x in (40, 160, 280) for y in (60, 200)]
    scene = write_scene(tmp_path / "scene.tif", blocks)
    first, second, third, known, *others = geopandas.GeoSeries(map(on_map, blocks), crs=CRS).to_crs(
        4326
    )
    examples = {"like": [first.wkt, second.wkt, third.wkt], "known": [known.wkt], "class": "shed"}
    answer = client.ask("like", scene=scene, geometry_crs="EPSG:4326", **examples)
    assert [each["properties"]["class"] for each in answer["objects"]] == ["shed"] * 2
    assert min(map(iou, shapes_of(answer), others)) > 0.8


def test_a_result_is_not_known_for_holding_a_small_known_object():
    lake, shed = shapely.box(0, 0, 100, 100), shapely.box(200, 0, 210, 10)
    known = np.array([shapely.box(1, 1, 3, 3), shapely.box(201, 0, 211, 10)])
    assert _overlap(np.array([lake, shed]), known).tolist() == [False, True]


def test_a_search_is_cancelled_while_outlining_goes_on(client, outline, scene, red):
    search = {"scene": scene, "options": {"model": red}}
    long = client.send("detect", scene=scene, options={"model": red, "resolution": 0.005})
    queued = client.send("detect", **search)
    assert "progress" in client.wait(long, "progress")
    assert len(outline()["objects"]) == 1
    for key in queued, long:
        assert client.ask("cancel", id=key) == {"cancelled": True}
        assert client.wait(key)["error"]["kind"] == "cancelled"
    assert client.ask("cancel", id=long) == {"cancelled": False}
    assert len(client.ask("detect", **search)["objects"]) == len(SHAPES)


@pytest.mark.skipif(sys.platform == "win32", reason="there, the end of its input tells it")
def test_it_ends_with_its_parent_although_its_pipes_stay_open():
    script = f"import subprocess; subprocess.run({SERVE})"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        Client(parent)
        parent.kill()
        assert select.select([parent.stdout], [], [], 60)[0]
        assert os.read(parent.stdout.fileno(), 1) == b""


def answers_to(lines, call):
    written = []
    Server({"run": Method(call, "only")}, written.append).run(io.BytesIO(b"\n".join(lines)))
    return [json.loads(line) for line in written[1:]]


def test_a_fault_in_a_method_is_an_answer_and_the_rest_are_served_before_the_end():
    lines = [b'{"id": %d, "method": "run", "params": {"x": %d}}' % (x, x) for x in (0, 2)]
    failed, served = answers_to(lines, lambda params, _: {"half": 1 / params["x"]})
    assert failed["error"] == {"kind": "internal", "message": "ZeroDivisionError: division by zero"}
    assert served == {"id": 2, "result": {"half": 0.5}}


def test_an_id_in_use_and_a_line_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(server, "LONGEST_LINE", 50)
    request, release = b'{"id": 1, "method": "run"}', threading.Event()
    written = []

    def write(line):
        written.append(json.loads(line))
        if len(written) == 3:
            release.set()

    methods = {"run": Method(lambda *_: {"released": release.wait(60)}, "only")}
    Server(methods, write).run(io.BytesIO(b"\n".join([request, b"x" * 500, b"", request])))
    assert "over the limit" in written[1]["error"]["message"]
    assert (written[2]["id"], "under way" in written[2]["error"]["message"]) == (None, True)
    assert written[3:] == [{"id": 1, "result": {"released": True}}]

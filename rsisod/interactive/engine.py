"""The methods of `rsisod serve`, and the models and scenes that stay open between requests."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import shapely
from geopandas import GeoDataFrame
from pyproj import CRS
from pyproj.exceptions import CRSError

from rsisod.detector import Detector
from rsisod.errors import InputError
from rsisod.interactive.crops import Cropper
from rsisod.interactive.outliner import Outliner
from rsisod.interactive.server import Method, Params, RequestError
from rsisod.models.locate import OUTLINE_MODEL, locate_model
from rsisod.options import DetectOptions, ModelOptions, OutputOptions, ReadOptions
from rsisod.progress import Reporter
from rsisod.scene import Georeference, open_scene, read_layer
from rsisod.scene.crs import on_earth
from rsisod.vector import Objects

OPEN_SCENES, LOADED_MODELS = 4, 2
_READING = {field.name for field in fields(ReadOptions)}
# A search returns its objects and writes no file, and its geometries are params of their own.
_SEARCHING = {field.name for group in (DetectOptions, ModelOptions) for field in fields(group)} - {
    *(field.name for field in fields(OutputOptions)),
    *("scheduler", "like", "unlike", "save_model", "aoi"),
}


class _OpenScene(Cropper):
    """A scene, and the state of its files when it was opened."""

    def __init__(self, path: str, reading: ReadOptions, reporter: Reporter) -> None:
        super().__init__(open_scene(path, reading, reporter))
        self._files = [Path(path), *self.scene.source.files]  # A folder changes as tiles come.
        self._state = self._read_state()

    def has_changed(self) -> bool:
        return self._read_state() != self._state

    def _read_state(self) -> list[tuple[int, ...]]:
        # Not `file_mark`, which would read from each tile of a mosaic at every click.
        stats = [file.stat() for file in self._files if file.exists()]
        return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]


T = TypeVar("T", _OpenScene, Outliner, Detector)


class _Cache(Generic[T]):
    """Keeps the few things that were last used, and closes the others."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.items: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        self.items[key] = item = self.items.pop(key) if key in self.items else make()
        if len(self.items) > self._size:
            self.items.pop(next(iter(self.items))).close()
        return item


class Engine:
    """Answers requests. A search has a queue of its own, so that outlining goes on meanwhile."""

    def __init__(self) -> None:
        self._scenes: _Cache[_OpenScene] = _Cache(OPEN_SCENES)
        self._outliners: _Cache[Outliner] = _Cache(LOADED_MODELS)
        self._detectors: _Cache[Detector] = _Cache(LOADED_MODELS)
        self._held: set[str] = set()

    def methods(self) -> dict[str, Method]:
        """Return the methods by their names in the protocol."""
        quick = {"open": self.open, "close": self.close, "outline": self.outline}
        slow = {"detect": self.detect, "like": self.like}
        return {name: Method(call, "quick") for name, call in quick.items()} | {
            name: Method(call, "search") for name, call in slow.items()
        }

    def open(self, params: Params, reporter: Reporter) -> dict[str, Any]:
        """Open a scene and keep its files open, and run the outline model once."""
        _check(params, "scene", "options")
        with self._opened(params, reporter) as (outliner, cropper):
            self._held.add(params["scene"])
            georef, size = cropper.scene.georef, (cropper.scene.width, cropper.scene.height)
            middle = np.divide(size, 2) + np.array([(-8, -8), (8, 8)])
            with suppress(InputError):  # The middle may have no data.
                trial = GeoDataFrame(geometry=[shapely.LineString(georef.to_map(middle))])
                _answer(outliner.outline(cropper, trial, Reporter()).objects, None)
        return {
            "description": cropper.scene.describe(),
            "crs": georef.crs and georef.crs.to_wkt(),
            "bounds": _bounds(georef),
        }

    def close(self, params: Params, reporter: Reporter) -> dict[str, Any]:
        """Let go of a scene's files."""
        _check(params, "scene")
        self._held.discard(_text(params, "scene"))
        for cropper in self._scenes.items.values():
            cropper.close()  # The others open their files again as they are read.
        return {}

    def outline(self, params: Params, reporter: Reporter) -> dict[str, Any]:
        """Outline the object in one box or under one point."""
        _check(params, "scene", "options", "geometry_crs", "geometry", "class")
        crs = _crs(params)
        prompt = _layer([_text(params, "geometry")], "geometry", crs, params)
        with self._opened(params, reporter) as (outliner, cropper):
            return _answer(outliner.outline(cropper, prompt, Reporter()).objects, crs)

    def detect(self, params: Params, reporter: Reporter) -> dict[str, Any]:
        """Find the objects in a scene, or in a part of it."""
        _check(params, "scene", "options", "geometry_crs", "aoi")
        return _answer(self._search(params, reporter), _crs(params))

    def like(self, params: Params, reporter: Reporter) -> dict[str, Any]:
        """Find more objects like some examples, less those that the caller already has."""
        _check(
            params, "scene", "options", "geometry_crs", "aoi", "like", "unlike", "known", "class"
        )
        crs = _crs(params)
        like = _layer(params.get("like"), "like", crs, params)
        unlike, known = (_layer(params.get(key, []), key, crs) for key in ("unlike", "known"))
        found = self._search(params, reporter, like=like, unlike=unlike if len(unlike) else None)
        found = _in_crs(found, crs)
        had = np.concatenate([layer.geometry.to_numpy() for layer in (like, unlike, known)])
        return _answer(found[~_overlap(found.geometry, shapely.make_valid(had))], crs)

    def _search(self, params: Params, reporter: Reporter, **examples: Any) -> Objects:
        scene, values = _text(params, "scene"), _options(params, _SEARCHING) | examples
        if params.get("aoi") is not None:
            values["aoi"] = _layer([_text(params, "aoi")], "aoi", _crs(params))
        options, model = DetectOptions.pick(values), ModelOptions.pick(values)
        key = model, locate_model(str(model.model)).sha256()
        detector = self._detectors.get(key, lambda: Detector(**vars(model)))
        summary = detector.run([scene], options, reporter, keep=True)
        for _, reason in summary.failed:
            reporter.message(reason)
        return Objects.concat(summary.objects)

    @contextmanager
    def _opened(self, params: Params, reporter: Reporter) -> Iterator[tuple[Outliner, Cropper]]:
        """Lend the model and the scene. Only a scene that `open` named keeps its files open."""
        scene, values = _text(params, "scene"), _options(params, {*_READING, "model"} - {"aoi"})
        reading = ReadOptions.pick(values)
        model = str(ModelOptions(model=values.get("model") or OUTLINE_MODEL).model)
        outliner = self._outliners.get(model, lambda: Outliner(model))
        key = scene, reading
        if key in self._scenes.items and self._scenes.items[key].has_changed():
            self._scenes.items.pop(key).close()
        cropper = self._scenes.get(key, lambda: _OpenScene(scene, reading, reporter))
        try:
            yield outliner, cropper
        finally:
            if scene not in self._held:
                cropper.close()


def _check(params: Params, *names: str) -> None:
    if unknown := params.keys() - set(names):
        raise RequestError(f"there is no param {min(unknown)!r}: choose from {', '.join(names)}")


def _text(params: Params, name: str) -> str:
    if not (isinstance(value := params.get(name), str) and value.strip() and "\0" not in value):
        raise RequestError(f"the param {name} must be text")
    return value


def _options(params: Params, names: set[str]) -> dict[str, Any]:
    options = params.get("options") or {}
    if not isinstance(options, dict):
        raise RequestError("the param options must be a JSON object")
    if unknown := options.keys() - names:
        choices = ", ".join(sorted(names))
        raise RequestError(f"there is no option {min(unknown)!r} here: choose from {choices}")
    return options


def _crs(params: Params) -> CRS | None:
    """Return the CRS of a request's geometries, or None for the scene's own coordinates."""
    if not params.get("geometry_crs"):
        return None
    try:
        crs = CRS.from_user_input(_text(params, "geometry_crs"))
    except CRSError:
        raise RequestError("geometry_crs must be WKT or a code such as EPSG:32633") from None
    return crs if on_earth(crs) else None


def _layer(texts: object, name: str, crs: CRS | None, params: Params | None = None) -> GeoDataFrame:
    """Read WKT as a layer, with the class that `params` names."""
    if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
        raise RequestError(f"the param {name} must be a list of WKT")
    try:
        shapes = shapely.from_wkt(np.array(texts, object))
    except (shapely.errors.ShapelyError, NotImplementedError, UnicodeError) as error:
        raise RequestError(f"the param {name} is not the WKT of a geometry ({error})") from None
    layer = GeoDataFrame(geometry=shapes, crs=crs)
    if params and params.get("class") is not None:
        layer["class"] = _text(params, "class")
    return read_layer(layer, name)


def _in_crs(objects: Objects, crs: CRS | None) -> Objects:
    return objects.to_crs(crs) if crs and on_earth(objects.crs) else objects


def _overlap(found: Any, had: Any) -> Any:
    """Mark the objects that are one of the others. A lake is not the boat that lies on it."""
    new, old = shapely.STRtree(had).query(found, "intersects")
    shared = shapely.area(shapely.intersection(found[new], had[old]))
    smaller, larger = np.sort([shapely.area(found[new]), shapely.area(had[old])], axis=0)
    same = (shared > 0.5 * smaller) & (shared > 0.1 * larger)
    return np.isin(np.arange(len(found)), new[same])


def _answer(objects: Objects, crs: CRS | None) -> dict[str, Any]:
    texts = shapely.to_wkt(_in_crs(objects, crs).geometry, rounding_precision=-1)
    rows = zip(*(values.tolist() for values in objects.columns.values()), strict=True)
    return {
        "objects": [
            {
                "geometry": text,
                "properties": dict(zip(objects.columns, map(_or_null, row), strict=True)),
            }
            for text, row in zip(texts, rows, strict=True)
        ]
    }


def _or_null(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _bounds(georef: Georeference) -> list[float]:
    corners = np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * (georef.width, georef.height)
    return list(shapely.multipoints(georef.to_map(corners)).bounds)

"""What the panel's controls do. This module has no widgets."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

from qgis.core import (
    Qgis,
    QgsCsException,
    QgsGeometry,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.gui import QgisInterface
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ..origin import Origin
from .background import SETTLE_MS, Background, Latest
from .candidates import Candidates
from .census import Census, take_census
from .connection import Connection
from .edits import Edits, new_layer
from .imagery import Imagery, Job, Question
from .marks import Marks
from .questions import Questions
from .shapes import Found, between, class_of, moved, same_object, speaks_against

CLICK_REACH = 3  # Screen pixels.
MAX_EXAMPLES = 200  # Of counter-examples, the latest so many are used.
STEP_ZOOM = 5  # The view of a doubtful object is this many times its size.
LAYER_CHANGES = ("layerModified", "afterRollBack", "afterCommitChanges", "subsetStringChanged")


def reporting(method: Callable[..., None]) -> Callable[..., None]:
    """Show a method's refusal in the panel, where QGIS would open a window with a traceback."""

    @wraps(method)
    def guarded(self: Session, *arguments: Any) -> None:
        try:
            method(self, *arguments)
        except QgsProcessingException as error:
            self.complain(str(error))
        except QgsCsException:
            self.complain("That place lies outside the layer's CRS: zoom in on the imagery.")

    return guarded


class Session(QObject):
    """The review of one layer of objects on one raster layer, either of which can be exchanged.

    Attributes:
        weaker: What the model saw and left out.
        similar: What was found like the examples, until it is accepted or discarded.
        search: The search that is running, for either.
        place: The doubtful one that is being looked at, as an entry of `steps`.
    """

    changed = pyqtSignal()
    said = pyqtSignal(str, bool)  # The text, and whether it is an error.
    progressed = pyqtSignal(float)
    created = pyqtSignal(QgsVectorLayer)

    def __init__(self, iface: QgisInterface, parent: QObject) -> None:
        super().__init__(parent)
        self.iface, self.canvas = iface, iface.mapCanvas()
        self.raster: QgsRasterLayer | None = None
        self.edits: Edits | None = None
        self.census, self.weaker = Census(), Candidates()
        self.similar: Candidates | None = None
        self.search: Job | None = None
        self.place: tuple[float, int] | None = None
        self.share = 0.0
        self._all_edits: dict[str, Edits] = {}
        self._outlining: dict[Job, QgsGeometry] = {}
        self._remarks: list[str] | None = None  # On finds that have yet to be announced.
        self._connection, self._background = Connection(self), Background(self)
        self._connection.restarted.connect(self._restarted)
        self._marks = Marks(self.canvas)
        self._census = Latest(self._background, self._prepare_census, self._counted)
        self._follow = QTimer(self, singleShot=True, interval=SETTLE_MS, timeout=self._follow_view)
        self.canvas.extentsChanged.connect(self._view_moved)

    @property
    def is_busy(self) -> bool:
        """Whether the engine owes an answer, or the counts are behind."""
        workers = self._connection, self._background, self._census
        return self._follow.isActive() or any(worker.is_busy for worker in workers)

    @property
    def candidates(self) -> Candidates:
        """The candidates that the map shows."""
        return self.similar or self.weaker

    def choose(self, raster: QgsRasterLayer | None, layer: QgsVectorLayer | None) -> None:
        """Review `layer`, or a new one, on `raster`."""
        if raster is self.raster and layer is (self.edits and self.edits.layer):
            return
        self.cancel()
        self._listen(False)
        self._connection.hold(None)
        self._all_edits = {k: each for k, each in self._all_edits.items() if not _is_gone(each)}
        if layer:
            self._all_edits.setdefault(layer.id(), Edits(layer))
        self.raster, self.edits = raster, self._all_edits[layer.id()] if layer else None
        self._listen(True)
        self.census, self.weaker, self.similar = Census(), Candidates(), None
        self.place, self.share = None, 0
        self._layer_changed()
        self._show()
        if raster:
            self._warm_up(True)

    def stop(self) -> None:
        """End the engine and clear the map. The edits stay in the layer."""
        self.choose(None, None)
        for job in list(self._outlining):
            job.cancel()
            self._settle(job)
        self._connection.close()

    def close(self) -> None:
        """Leave QGIS as it was."""
        self.stop()
        self._background.close()
        self.canvas.extentsChanged.disconnect(self._view_moved)
        self._follow.stop()
        self._marks.remove()

    def say(self, text: str) -> None:
        """Tell the user what happened."""
        self.said.emit(text, False)

    def complain(self, text: str) -> None:
        """Tell the user what went wrong."""
        self.said.emit(text[:1].upper() + text[1:], True)

    # The mouse. Shapes are points or boxes in the map's CRS.

    @reporting
    def add(self, shape: QgsGeometry, name: str) -> None:
        """Accept the candidate under a click, or else outline the object there."""
        if self.edits is None:
            self.created.emit(new_layer(self._require_raster()))
        if _is_click(shape) and (hit := self._hit(shape)[0]):
            self.accept(hit)
            return
        question = self._questions().outline(shape, name)
        edits = self.edits
        job = self._job(question, lambda found: self._outlined(job, edits, found))
        job.on_error = partial(self._refused, job)
        pixel = self.canvas.mapUnitsPerPixel()
        self._outlining[job] = shape.buffer(CLICK_REACH * pixel, 4) if _is_click(shape) else shape
        self._marks.show_prompts(list(self._outlining.values()))
        job.start()

    @reporting
    def remove(self, shape: QgsGeometry) -> None:
        """Remove the object or reject the candidate under a click, or all those in a box."""
        candidates, features = self._hit(shape)
        if not candidates and not features:
            self.say("There is no object to remove there.")
        self._remove(candidates, features)

    @reporting
    def select(self, shape: QgsGeometry) -> None:
        """Select or deselect the object under a click, or select those in a box."""
        ids, layer = self._hit(shape, with_candidates=False)[1], self.edits.layer
        if not ids:
            layer.removeSelection()
        elif _is_click(shape) and ids[0] in layer.selectedFeatureIds():
            layer.deselect(ids)
        else:
            layer.select(ids)

    # Candidates.

    @reporting
    def find_more(self, in_view: bool, name: str) -> None:
        """Search for objects like the selected ones. `name` is their class if they have none."""
        layer = self._require_edits().layer
        if layer.selectedFeatureCount() > MAX_EXAMPLES:
            raise QgsProcessingException(f"Select at most {MAX_EXAMPLES} examples: five will do.")
        examples = [feature for feature in layer.selectedFeatures() if feature.hasGeometry()]
        if not examples:
            raise QgsProcessingException("Select a few objects as examples first, about five.")
        names = sorted({class_of(example) for example in examples} - {""}) or [name]
        if len(names) > 1:
            raise QgsProcessingException(
                f"The examples are of several classes ({', '.join(names)}): select one at a time."
            )
        questions = self._questions()
        area = questions.around_view() if in_view else questions.whole(layer.extent())
        shapes = [example.geometry() for example in examples]
        question = questions.like(shapes, self._counter_examples(names[0]), names[0], area)
        job = self._start_search(question, lambda found: self._found_similar(found, job.messages))
        unlike = _plural(len(question.params.get("unlike", ())), "counter-example")
        self.say(f"Learning from {_plural(len(shapes), 'example')} and {unlike}…")

    @reporting
    def show_share(self, share: float) -> None:
        """Show that share of the candidates, after looking for weaker ones if need be."""
        self.share, self.place = share, None
        self.candidates.show(share)
        self._show()
        self._follow_view()

    @reporting
    def accept(self, indices: Sequence[int] | None = None) -> None:
        """Add some candidates to the layer, or all that are shown."""
        chosen = self.candidates.shown() if indices is None else indices
        self._editing(self.edits).add([self.candidates.objects[index] for index in chosen])
        self.candidates.free.difference_update(chosen)
        self.say(f"Added {_plural(len(chosen), 'object')}.")
        if indices is None:
            self.discard()
        self._show()

    def discard(self) -> None:
        """Put the candidates away, without holding them for mistakes."""
        self.similar = None
        self._layer_changed()
        self.show_share(0)

    def cancel(self) -> None:
        """Stop the search that is running."""
        if self.search:
            self.search.cancel()
            self.search = None
            self.say("Cancelled.")
            self.changed.emit()

    # Stepping through the doubtful ones.

    def steps(self) -> list[tuple[float, int]]:
        """Return the candidates shown, each with a place below 0, or else the scored objects."""
        count = len(self.candidates.objects)
        return [(i - count, i) for i in self.candidates.shown()] or self.census.doubtful

    @reporting
    def step(self, forward: bool) -> None:
        """Zoom to the next or the previous one."""
        steps, place = self.steps(), self.place
        if place is None:
            number = 0 if forward else len(steps) - 1
        else:
            number = bisect_right(steps, place) if forward else bisect_left(steps, place) - 1
        self.place = steps[number] if 0 <= number < len(steps) else None
        if self.place is None:
            self.say("That was the last one." if forward else "That was the first one.")
        else:
            bounds = self._placed().geometry.boundingBox().scaled(STEP_ZOOM)
            settings = self.canvas.mapSettings()
            self.canvas.setExtent(settings.layerExtentToOutputExtent(self.edits.layer, bounds))
            self.canvas.refresh()
            columns = self._placed().columns
            name = columns["class"] or "no class"
            self.say(f"{number + 1:,} of {len(steps):,}: {name}, score {columns['score']:.2f}")
        self._show()

    @reporting
    def judge(self, keep: bool) -> None:
        """Keep or remove the one that is being looked at, and go on to the next."""
        rank, key = self.place
        if rank >= 0 and not keep:
            self._remove([], [key])
        elif rank < 0 and keep:
            self.accept([key])
        elif rank < 0:
            self._remove([key], [])
        self.step(True)

    def _placed(self) -> Found:
        rank, key = self.place
        if rank < 0:
            return self.candidates.objects[key]
        feature = self.edits.layer.getFeature(key)
        return Found(feature.geometry(), {"class": class_of(feature), "score": rank})

    # Edits.

    @reporting
    def _outlined(self, job: Job, edits: Edits, found: list[Found]) -> None:
        self._settle(job)
        if _is_gone(edits):
            return
        [(geometry, columns)] = found
        # A person chose it, so it is in no doubt, like one that is drawn by hand.
        outline = Found(geometry, {**columns, "score": None, "score_max": None})
        is_new = self._editing(edits).add_or_replace(outline)
        self._marks.show_outline(geometry, edits.layer.crs())
        size = f", {columns['area_m2']:,.0f} m²" if columns.get("area_m2") else ""
        self.say(f"{'Added' if is_new else 'Outlined again:'} {columns['class']}{size}.")

    def _refused(self, job: Job, text: str) -> None:
        self._settle(job)
        self.complain(text)

    def _remove(self, candidates: Sequence[int], features: Sequence[int]) -> None:
        if features:
            self._editing(self.edits).remove(features)
            gone = set(features)
            self.census.doubtful = [each for each in self.census.doubtful if each[1] not in gone]
            self.say(f"Removed {_plural(len(features), 'object')}.")
        elif candidates:
            self.say(f"Rejected {_plural(len(candidates), 'candidate')}.")
        self.edits.reject([self.candidates.objects[index] for index in candidates])
        self.candidates.free.difference_update(candidates)
        self._layer_changed()
        self._show()

    def _hit(self, shape: QgsGeometry, with_candidates: bool = True) -> tuple[list[int], list[int]]:
        """Return the candidates and the features in a box, or the smallest one under a click."""
        edits, click = self._require_edits(), _is_click(shape)
        if click:
            shape = shape.buffer(CLICK_REACH * self.canvas.mapUnitsPerPixel(), 2)
        shape = moved(shape, between(self.canvas.mapSettings().destinationCrs(), edits.layer.crs()))
        shown = self.candidates.shown() if with_candidates else []
        near = [(0, index, self.candidates.objects[index].geometry) for index in shown]
        near += [(1, feature.id(), feature.geometry()) for feature in edits.under(shape)]
        meets, bounds = shape.intersects if click else shape.contains, shape.boundingBox()
        hits = [hit for hit in near if hit[2].boundingBoxIntersects(bounds) and meets(hit[2])]
        if click:
            hits = sorted(hits, key=lambda hit: hit[2].area())[:1]
        return tuple([key for kind, key, _ in hits if kind == wanted] for wanted in (0, 1))

    def _counter_examples(self, name: str) -> list[QgsGeometry]:
        """Return the mistakes, but for those that Undo or a new outline has made objects again."""
        mistakes = [each for each in self.edits.mistakes() if speaks_against(each, name)]
        return [
            polygon
            for polygon, _ in mistakes[-MAX_EXAMPLES:]
            if not any(same_object(polygon, f.geometry(), False) for f in self.edits.under(polygon))
        ]

    def _editing(self, edits: Edits) -> Edits:
        """Show the layer and make it the active one, on which QGIS's Undo and Save act."""
        self.iface.setActiveLayer(edits.layer)
        if node := QgsProject.instance().layerTreeRoot().findLayer(edits.layer):
            node.setItemVisibilityCheckedParentRecursive(True)
        return edits

    # The engine.

    def _questions(self) -> Questions:
        raster, layer = self._require_raster(), self.edits and self.edits.layer
        imagery = Imagery(raster, Origin.of(layer) if layer else Origin())
        return Questions(self.canvas, imagery, (layer or raster).crs())

    def _job(self, question: Question, on_objects: Callable[[list[Found]], None]) -> Job:
        workers = self._connection, self._background
        return Job(*workers, question, on_objects, self.complain, _ignore)

    @reporting
    def _warm_up(self, with_candidates: bool) -> None:
        """Load the model and the scene, and fetch the weaker candidates if that takes seconds."""
        questions = self._questions()
        job = self._job(questions.warm_up(), _ignore)
        if questions.imagery.scene.is_drawn:
            job.on_error = _ignore  # There may be nothing to outline.
        else:
            self._connection.hold(questions.imagery.scene.source)
        job.start()
        origin = questions.imagery.origin
        if (
            with_candidates
            and origin.detected
            and not origin.has_lost_model
            and questions.is_small()
        ):
            self._search_weaker(questions)

    def _restarted(self, text: str) -> None:
        self.complain(text)
        self.iface.messageBar().pushWarning("rsisod", text)  # The next answer replaces that line.
        if self.raster:
            self._warm_up(False)

    def _start_search(self, question: Question, on_objects: Callable[[list[Found]], None]) -> Job:
        def end(then: Callable[[Any], None], outcome: Any) -> None:
            self.search = None
            then(outcome)
            self._layer_changed()
            self.changed.emit()

        if self.search:
            self.search.cancel()
        self.search = job = self._job(question, partial(end, on_objects))
        job.on_error, job.on_progress = partial(end, self.complain), self.progressed.emit
        self.progressed.emit(0)
        self.changed.emit()
        job.start()
        return job

    def _found_similar(self, found: list[Found], messages: list[str]) -> None:
        self.similar = Candidates(found)
        self._remarks = [text for text in messages if text.startswith("Examples passed over")]
        self.show_share(1)

    def _search_weaker(self, questions: Questions) -> None:
        area = questions.weaker_area()

        def take(found: list[Found]) -> None:
            self.weaker = Candidates(found, area)
            self.weaker.show(self.share)
            self._follow.start()  # The map may have moved meanwhile.

        self._start_search(questions.weaker(area), take)

    @reporting
    def _follow_view(self) -> None:
        """Fetch the weaker candidates that the slider asks for and that are not at hand."""
        if not self.share or self.similar or self.search or self.place:
            return
        self._require_edits()
        questions, searched = self._questions(), self.weaker.searched
        if searched is None or not questions.covers_view(searched):
            self._search_weaker(questions)

    def _settle(self, job: Job) -> None:
        del self._outlining[job]
        self._marks.show_prompts(list(self._outlining.values()))

    # Keeping up with the layer and the map.

    def _listen(self, on: bool) -> None:
        if self.edits is None or _is_gone(self.edits):
            return
        layer = self.edits.layer
        pairs = [(getattr(layer, name), self._layer_changed) for name in LAYER_CHANGES]
        pairs += [
            (layer.beforeCommitChanges, self._saving),
            (layer.afterCommitChanges, self._saved),
        ]
        pairs += [
            (layer.selectionChanged, self._selected),
            (layer.undoStack().indexChanged, self._hush),
        ]
        for signal, slot in pairs:
            (signal.connect if on else signal.disconnect)(slot)

    def _selected(self, *_: object) -> None:
        self.changed.emit()

    def _hush(self, *_: object) -> None:
        self.say("")  # What was said of the last edit is untrue after Undo.

    def _saving(self, *_: object) -> None:
        self.edits.note_deleted()

    def _saved(self) -> None:
        if self.edits.layer.isTemporary():
            self.say("Saved, in a temporary layer: to keep it, use Layer > Save As.")
        else:
            self.say("Saved.")

    def _layer_changed(self) -> None:
        self._census.invalidate()

    def _prepare_census(self) -> Callable[[], Census] | None:
        if self.edits is None:
            return None
        source, objects = QgsVectorLayerFeatureSource(self.edits.layer), self.candidates.objects
        return partial(take_census, source, objects, self.edits.mistakes() if objects else [])

    def _counted(self, census: Census) -> None:
        self.census = census
        self.candidates.free = self.census.free
        if self.similar and self._remarks is not None:
            count = _plural(len(self.similar.free), "more object")
            self.say(" ".join([f"Found {count}.", *self._remarks]))
            self._remarks = None
        if self.similar and not self.similar.free:
            self.discard()
        self._show()

    def _view_moved(self) -> None:
        self._mark()
        self._follow.start()

    def _show(self) -> None:
        self._mark()
        self.changed.emit()

    def _mark(self) -> None:
        polygons = [self.candidates.objects[index].geometry for index in self.candidates.shown()]
        place = self._placed().geometry if self.place and self.place in self.steps() else None
        crs = self.edits.layer.crs() if self.edits else self.canvas.mapSettings().destinationCrs()
        self._marks.show_candidates(polygons, place, crs)

    def _require_raster(self) -> QgsRasterLayer:
        if self.raster is None:
            raise QgsProcessingException("Add a raster layer, and choose it under Imagery.")
        return self.raster

    def _require_edits(self) -> Edits:
        if self.edits is None:
            raise QgsProcessingException("Choose a layer under Objects, or add an object first.")
        return self.edits


def _plural(count: int, noun: str) -> str:
    """Return such as "1 object" or "2 objects"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _is_click(shape: QgsGeometry) -> bool:
    return shape.type() == Qgis.GeometryType.Point


def _is_gone(edits: Edits) -> bool:
    return sip.isdeleted(edits.layer)


def _ignore(_: object) -> None:
    pass

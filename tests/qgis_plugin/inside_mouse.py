"""The part of inside.py that works the review panel, with mouse events from the X server."""

import os
import signal
import subprocess
import time

from qgis import core, utils
from qgis.gui import QgsRubberBand
from qgis.PyQt.QtCore import QEvent, QEventLoop, QObject, QPoint, QProcess
from qgis.PyQt.QtWidgets import QAction, QApplication, QDockWidget, QToolBar, QToolButton

PATIENCE = 280  # seconds
window, canvas = utils.iface.mainWindow(), utils.iface.mapCanvas()
project = core.QgsProject.instance()


def wait(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "QGIS did not get there"
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.AllEvents)
        time.sleep(0.003)


class Watcher(QObject):
    """Notes when a widget gets an event of some type."""

    def __init__(self, widget, kind):
        super().__init__()
        self.kind, self.times = kind, []
        widget.installEventFilter(self)

    def eventFilter(self, widget, event):
        if event.type() == self.kind:
            self.times.append(time.perf_counter())
        return False


def mouse(widget, *points):
    """Press at the first of a widget's points and release at the last; return when that was."""
    first, *others = (widget.mapToGlobal(point) * widget.devicePixelRatioF() for point in points)
    words = ["mousemove", first.x(), first.y(), "mousedown", 1]
    for point in others:
        words += ["mousemove", point.x(), point.y()]
    released = Watcher(widget, QEvent.Type.MouseButtonRelease)
    subprocess.run(["xdotool", *map(str, words), "mouseup", "1"], check=True)
    wait(lambda: released.times)
    return released.times[0]


def click_widget(widget):
    assert widget.isVisible()
    assert widget.isEnabled()
    mouse(widget, QPoint(8, widget.height() // 2))  # A tick box is dead beyond its label.


def toolbar_button(name):
    return utils.iface.pluginToolBar().widgetForAction(window.findChild(QAction, name))


def panel():
    return utils.plugins["rsisod_qgis"].panel


def arrange(width=1200, height=800):
    """Give the window a size, and room for the map. Xvfb has no window manager to do so."""
    for dock in window.findChildren(QDockWidget):
        if dock is not panel():
            dock.setVisible(dock.objectName() == "Layers")
    for bar in window.findChildren(QToolBar):
        if bar.parent() is window:
            bar.setVisible(bar.objectName() in ("mMapNavToolBar", "mPluginToolBar"))
    window.removeToolBarBreak(utils.iface.dataSourceManagerToolBar())
    canvas.parentWidget().setCurrentWidget(canvas)  # In place of the list of recent projects.
    window.setGeometry(0, 0, width, height)
    window.activateWindow()
    utils.iface.messageBar().clearWidgets()
    canvas.setRenderFlag(True)
    settle()


def settle():
    """Wait until the panel and the map have nothing more to do, and return what they show."""

    def busy():
        return canvas.isDrawing() or (panel() and panel().session.is_busy)

    calm = [time.monotonic()]
    wait(lambda: calm.append(time.monotonic()) if busy() else time.monotonic() > calm[-1] + 0.05)
    return panel() and state()


def state():
    """Return what the panel shows."""
    shown = panel()
    rows = map(shown.counts.topLevelItem, range(shown.counts.topLevelItemCount()))
    layer = shown.objects.currentLayer()
    return {
        "status": shown.status.text(),
        "imagery": shown.imagery.currentText(),
        "layer": layer and layer.id(),
        "class": shown.classes.currentText(),
        "counts": {row.text(0): [row.text(1), row.text(2)] for row in rows},
        "candidates": shown.shown.text(),
        "overlaid": overlaid(),
        "objects": features(layer.id()) if layer else [],
        "centre": [canvas.center().x(), canvas.center().y()],
    }


def overlaid():
    """Return the polygons that are drawn over the map."""
    bands = [item for item in canvas.scene().items() if isinstance(item, QgsRubberBand)]
    shapes = [band.asGeometry() for band in bands if band.numberOfVertices()]
    return [part.asWkt() for shape in shapes for part in shape.asGeometryCollection()]


def features(layer):
    """Return the features of a layer with their unsaved edits, and whether the map draws each."""
    layer = project.mapLayer(layer)
    renderer, context = layer.renderer().clone(), core.QgsRenderContext()
    context.setExpressionContext(layer.createExpressionContext())
    renderer.startRender(context, layer.fields())
    rows = []
    for feature in layer.getFeatures(core.QgsFeatureRequest().setLimit(500)):  # For the benchmark.
        context.expressionContext().setFeature(feature)
        row = {k: None if v == core.NULL else v for k, v in feature.attributeMap().items()}
        row["drawn"] = renderer.willRenderFeature(feature, context)
        row["selected"] = feature.id() in layer.selectedFeatureIds()
        rows.append({**row, "wkt": feature.geometry().asWkt()})
    renderer.stopRender(context)
    return rows


def open_panel():
    click_widget(toolbar_button("rsisodReview"))
    return settle()


def choose_objects(layer):
    panel().objects.setLayer(project.mapLayer(layer))
    return settle()


def close_panel():
    if panel():
        panel().close()


def press(name, then_wait=True):
    """Click one of the panel's buttons, or one that stands for an action of QGIS."""
    click_widget(panel().buttons.get(name) or panel().findChild(QToolButton, name))
    return settle() if then_wait else state()


def slide(share):
    """Drag the slider's handle."""
    slider = panel().slider
    ends = slider.value() / slider.maximum(), share
    middle = slider.height() // 2
    mouse(slider, *(QPoint(round(4 + end * (slider.width() - 8)), middle) for end in ends))
    assert abs(slider.value() / slider.maximum() - share) < 0.03
    return settle()


def keys(*words):
    """Press a combination of keys, as xdotool's `key` does, or `type` some text."""
    released = Watcher(window.windowHandle(), QEvent.Type.KeyRelease)
    subprocess.run(["xdotool", *words], check=True)
    wait(lambda: released.times)
    return settle()


def type_class(name):
    click_widget(panel().classes.lineEdit())
    keys("key", "ctrl+a")
    return keys("type", "--delay=0", name)


def _on_map(*places):
    pixels = (canvas.getCoordinateTransform().transform(*place) for place in places)
    return mouse(canvas.viewport(), *(QPoint(round(p.x()), round(p.y())) for p in pixels))


def on_map(*places):
    """Click at one place in the map's CRS, or drag from one to another."""
    _on_map(*places)
    return settle()


def time_outline(*places):
    """Return the seconds from the release to the first paint of the outline, and of the layer."""
    events = []
    painted = Watcher(canvas.viewport(), QEvent.Type.Paint)
    hooks = panel().session.said, canvas.mapCanvasRefreshed

    def note(text="drawn", is_error=False):
        events.append((text, time.perf_counter()))

    for hook in hooks:
        hook.connect(note)
    released = _on_map(*places)
    status = settle()["status"]
    for hook in hooks:
        hook.disconnect(note)
    added, drawn = ([t for text, t in events if text.startswith(w)] for w in ("Added", "drawn"))
    assert added, status
    moments = added[0], min(each for each in drawn if each > added[0])
    return [min(each for each in painted.times if each > moment) - released for moment in moments]


def engine_process():
    running = [p.processId() for p in panel().findChildren(QProcess) if p.processId()]
    return running[0] if running else None


def kill_engine(*places):
    """Kill the panel's engine: while it owes the answer to a drag, if `places` are given."""
    process = engine_process()
    if places:
        os.kill(process, signal.SIGSTOP)
        _on_map(*places)
    os.kill(process, signal.SIGKILL)
    wait(lambda: engine_process() != process)
    said = panel().status.text()
    return {**settle(), "said": said}


def screenshot(path, widget=None):
    (widget or window).grab().save(path)


def rotate_map(degrees):
    canvas.setRotation(degrees)
    canvas.refresh()
    settle()


def draw_polygon(layer, *places):
    """Use QGIS's own tool Add Polygon Feature, without the form."""
    layer = project.mapLayer(layer)
    form = layer.editFormConfig()
    form.setSuppress(core.Qgis.AttributeFormSuppression.On)
    layer.setEditFormConfig(form)
    utils.iface.setActiveLayer(layer)
    layer.startEditing()
    utils.iface.actionAddFeature().trigger()
    for place in places:
        _on_map(place)
    count = layer.featureCount()
    subprocess.run(["xdotool", "click", "3"], check=True)
    wait(lambda: layer.featureCount() > count)
    return features(layer.id())

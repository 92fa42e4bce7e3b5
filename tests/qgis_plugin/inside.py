"""Runs inside QGIS (`qgis --code`) and does there what driver.Desktop asks, as a user would."""

import importlib
import json
import os
import socket
import sys
import traceback
from unittest import mock

import pyplugin_installer
from qgis import core, utils
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import QEvent, Qt, QTimer
from qgis.PyQt.QtWidgets import QAbstractButton, QAction, QApplication, QCheckBox

PLUGIN = "rsisod_qgis"
project = core.QgsProject.instance()
registry = core.QgsApplication.processingRegistry()
original_environment = dict(os.environ)
uncaught = []
# QGIS runs this file as text, so it is in no package.
sys.path.append(os.environ["RSISOD_TEST_FOLDER"])
mouse = importlib.import_module("inside_mouse")
_wait = mouse.wait


def install(path):
    pyplugin_installer.instance().installFromZipFile(path)
    core.QgsSettings().sync()


def set_loaded(loaded):
    if loaded:
        return utils.loadPlugin(PLUGIN) and utils.startPlugin(PLUGIN)
    unloaded = utils.unloadPlugin(PLUGIN)
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return unloaded


def interface():
    """Return what the plugin has added to QGIS."""

    def ours(actions):
        return [a.objectName() for a in actions if a.objectName().startswith("rsisod")]

    menus = [action.menu() for action in utils.iface.rasterMenu().actions() if action.menu()]
    algorithms = [a for a in registry.algorithms() if a.id().startswith("rsisod:")]
    return {
        "help": {algorithm.id(): algorithm.shortHelpString() for algorithm in algorithms},
        "toolbar": ours(utils.iface.pluginToolBar().actions()),
        "menu": ours(action for menu in menus for action in menu.actions()),
    }


def describe_parameters(algorithm):
    """Return the definition of each parameter, by name."""
    described = {}
    for parameter in registry.algorithmById(algorithm).parameterDefinitions():
        facts = {"type": parameter.type(), "default": parameter.defaultValue()}
        facts["optional"] = bool(parameter.flags() & parameter.Flag.FlagOptional)
        if parameter.type() == "number":
            facts["type"] = "int" if parameter.dataType() == parameter.Type.Integer else "float"
            facts["limits"] = parameter.minimum(), parameter.maximum()
        if parameter.type() == "enum":
            facts["choices"] = parameter.options()
        described[parameter.name()] = facts
    return described


def reset(**variables):
    """Start from an empty project, and from QGIS's environment with `variables` changed."""
    mouse.close_panel()
    for layer in project.mapLayers().values():
        if layer.isEditable():
            layer.rollBack()
    project.clear()
    utils.iface.mapCanvas().setRotation(0)
    # QGIS 3.34 can crash when it rescales its last picture to a far-away extent.
    utils.iface.mapCanvas().setRenderFlag(False)
    core.QgsSettings().remove("rsisod")
    os.environ.clear()
    os.environ.update({**original_environment, **variables})


def add_raster(source, name="scene", provider="gdal", bands=None, crs=None):
    layer = core.QgsRasterLayer(source, name, provider)
    if bands:
        layer.setRenderer(core.QgsMultiBandColorRenderer(layer.dataProvider(), *bands))
    if crs:
        layer.setCrs(core.QgsCoordinateReferenceSystem(crs))
    project.addMapLayer(layer)
    utils.iface.setActiveLayer(layer)
    return layer.id()


def add_memory_layer(geometries, crs, kind="Polygon", selected=(), **fields):
    columns = "".join(f"&field={name}:string" for name in fields)
    layer = core.QgsVectorLayer(f"{kind}?crs={crs}{columns}", "drawn 'é'", "memory")
    for wkt, *values in zip(geometries, *fields.values(), strict=True):
        feature = core.QgsFeature()
        feature.setAttributes(values)
        feature.setGeometry(core.QgsGeometry.fromWkt(wkt))
        layer.dataProvider().addFeature(feature)
    layer.selectByIds([index + 1 for index in selected])
    project.addMapLayer(layer)
    return layer.id()


def look_at(bounds, crs):
    canvas = utils.iface.mapCanvas()
    mouse.settle()  # QGIS zooms to a project's first layer.
    canvas.setDestinationCrs(core.QgsCoordinateReferenceSystem(crs))
    canvas.setExtent(core.QgsRectangle(*bounds))
    return canvas.extent().toRectF().getCoords(), canvas.mapUnitsPerPixel()


class Feedback(core.QgsProcessingFeedback):
    def __init__(self):
        super().__init__()
        self.errors, self.steps = [], []
        self.progressChanged.connect(self.steps.append, Qt.ConnectionType.DirectConnection)

    def reportError(self, error, fatalError=False):
        self.errors.append(error)


def run(algorithm, parameters, selected_only=(), cancel_on=None):
    """Run as the dialog does: in a task, then load the outputs.

    `cancel_on` is text in the log, or "progress", at which the main thread presses Cancel.
    """
    from processing.gui.Postprocessing import handleAlgorithmResults
    from processing.tools.dataobjects import createContext

    if isinstance(algorithm, str):
        algorithm = registry.createAlgorithmById(algorithm)
    for name in selected_only:
        parameters[name] = core.QgsProcessingFeatureSourceDefinition(parameters[name], True)
    for output in algorithm.destinationParameterDefinitions():
        if output.name() in parameters and output.type() != "fileDestination":
            destination = core.QgsProcessingOutputLayerDefinition(
                parameters[output.name()], project
            )
            parameters[output.name()] = destination
    before, feedback, outcome = set(project.mapLayers()), Feedback(), {"ok": False}
    context = createContext(feedback)
    task = core.QgsProcessingAlgRunnerTask(algorithm, parameters, context, feedback)
    if not task.isCanceled():
        outcome = _await_task(task, feedback, cancel_on)
    if outcome["ok"]:
        handleAlgorithmResults(algorithm, context, feedback, outcome["results"])
    log = {"errors": feedback.errors, "log": feedback.textLog(), "progress": feedback.steps}
    return {**outcome, **log, "loaded": _describe_new_layers(before)}


def _await_task(task, feedback, cancel_on):
    outcome = {}
    task.executed.connect(lambda ok, results: outcome.update(ok=ok, results=results))
    core.QgsApplication.taskManager().addTask(task)
    if cancel_on:
        _wait(lambda: outcome or _has_reached(feedback, cancel_on))
        feedback.cancel()
    _wait(lambda: outcome)
    return outcome


def _has_reached(feedback, point):
    if point == "progress":
        return any(0 < step < 100 for step in feedback.steps)
    return point in feedback.textLog()


def run_chain(scene, threshold):
    """Run a model in which Vectorize takes the saliency raster of Detect."""
    source = core.QgsProcessingModelChildParameterSource
    model = core.QgsProcessingModelAlgorithm("chain", "tests")
    detect = core.QgsProcessingModelChildAlgorithm("rsisod:detect")
    detect.setChildId("detect")
    for name, value in scene.items():
        detect.addParameterSources(name, [source.fromStaticValue(value)])
    vectorize = core.QgsProcessingModelChildAlgorithm("rsisod:vectorize")
    vectorize.setChildId("vectorize")
    vectorize.addParameterSources("INPUT", [source.fromChildOutput("detect", "SALIENCY")])
    vectorize.addParameterSources("THRESHOLD", [source.fromStaticValue(threshold)])
    output = core.QgsProcessingModelOutput("found")
    output.setChildId("vectorize")
    output.setChildOutputName("OUTPUT")
    vectorize.setModelOutputs({"found": output})
    model.addChildAlgorithm(detect)
    model.addChildAlgorithm(vectorize)
    model.updateDestinationParameters()
    return run(model, {model.destinationParameterDefinitions()[0].name(): "TEMPORARY_OUTPUT"})


def run_batch(rows):
    """Run Detect as a batch process, and wait for its last row."""
    from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog

    detect = registry.createAlgorithmById("rsisod:detect")
    dialog = BatchAlgorithmDialog(detect, utils.iface.mainWindow())
    dialog.execute(rows)
    _wait(dialog.runButton().isEnabled)
    dialog.close()


def press_button(then_run=False, action="rsisodDetect", with_mouse=False, tick=(), picture=None):
    """Press the toolbar button, and perhaps Run in the dialog that opens; then close it."""
    before, seen = set(project.mapLayers()), {}
    click = mouse.click_widget if with_mouse else QAbstractButton.click

    def use_dialog():
        windows = QApplication.topLevelWidgets()
        kind = QgsProcessingAlgorithmDialogBase
        for dialog in [w for w in windows if isinstance(w, kind) and w.isVisible()]:
            timer.stop()
            try:
                if with_mouse:
                    dialog.setGeometry(560, 60, 630, 700)
                    _wait(dialog.windowHandle().isExposed)
                    mouse.settle()
                for box in dialog.findChildren(QCheckBox):
                    if box.text() in tick:
                        click(box)
                seen["algorithm"] = dialog.algorithm().id()
                seen["parameters"] = dialog.createProcessingParameters()
                if picture:
                    mouse.screenshot(picture, dialog)
                if then_run:
                    click(dialog.runButton())
                    _wait(dialog.runButton().isEnabled)
            finally:
                dialog.close()

    timer = QTimer(timeout=use_dialog)
    timer.start(10)
    if with_mouse:
        click(mouse.toolbar_button(action))
    else:
        utils.iface.mainWindow().findChild(QAction, action).trigger()
    return {**seen, "loaded": _describe_new_layers(before)}


def add_vector(source):
    layer = core.QgsVectorLayer(source, "opened")
    project.addMapLayer(layer)
    utils.iface.setActiveLayer(layer)
    return layer.id()


def remove_layer(layer):
    project.mapLayer(layer).rollBack()
    project.removeMapLayer(layer)


def edit(layer, tool, *arguments):
    """Make one edit as QGIS's tools do, and return the features."""
    layer = project.mapLayer(layer)
    layer.startEditing()
    if tool == "undo":
        layer.undoStack().undo()
        return mouse.features(layer.id())
    layer.beginEditCommand(tool)
    if tool == "add":
        polygon, name = core.QgsGeometry.fromWkt(arguments[0]), arguments[1]
        values, context = {layer.fields().indexOf("class"): name}, layer.createExpressionContext()
        layer.addFeature(core.QgsVectorLayerUtils.createFeature(layer, polygon, values, context))
    elif tool == "reshape":
        layer.changeGeometry(min(layer.allFeatureIds()), core.QgsGeometry.fromWkt(arguments[0]))
    elif tool == "split":
        layer.splitFeatures([core.QgsPointXY(*place) for place in arguments])
    elif tool == "delete":
        layer.deleteSelectedFeatures()
    elif tool == "name":
        layer.changeAttributeValue(1, layer.fields().indexOf("class"), arguments[0])
    layer.endEditCommand()
    return mouse.features(layer.id())


def requirements(training, platform):
    return sys.modules[f"{PLUGIN}.installer"].requirements(training, platform)


def set_up_on(platform, training=False, uv_sha256=None):
    """Run Set up engine as on another system, where QGIS has no Python of its own to lend."""
    installer, uv = (sys.modules[f"{PLUGIN}.{name}"] for name in ("installer", "uv"))
    system = mock.Mock(platform=platform, base_prefix="/nowhere", version_info=(3, 9))
    wheels = {key: (tag, uv_sha256 or real) for key, (tag, real) in uv.UV_WHEELS.items()}
    with (
        mock.patch.object(installer, "sys", system),
        mock.patch.multiple(uv, sys=system, UV_WHEELS=wheels),
    ):
        return run("rsisod:setup", {"TRAINING": training})


def raster_formats():
    provider = registry.providerById("rsisod")
    as_qgis_3 = registry.algorithmById("rsisod:detect").parameterDefinition("SALIENCY")
    as_qgis_4 = provider.supportedOutputRasterLayerFormatAndExtensions()
    return as_qgis_3.supportedOutputRasterLayerExtensions(), as_qgis_4


def raster_value(source, x, y):
    """Return the first band's value where QGIS draws a point."""
    layer = core.QgsRasterLayer(source)
    return layer.dataProvider().sample(core.QgsPointXY(x, y), 1)[0]


def _describe_new_layers(before):
    """Return the layers loaded since `before`, by kind."""
    layers = {}
    for layer in (project.mapLayer(name) for name in set(project.mapLayers()) - before):
        renderer = layer.renderer()
        facts = {
            "id": layer.id(),
            "name": layer.name(),
            "source": layer.source(),
            "renderer": renderer.type(),
        }
        if isinstance(layer, core.QgsVectorLayer):
            by = renderer.classAttribute() if hasattr(renderer, "classAttribute") else None
            categories = renderer.categories() if hasattr(renderer, "categories") else []
            facts["colours"] = {c.label(): c.symbol().color().name() for c in categories}
            layers["vector"] = {**facts, "by": by, "count": layer.featureCount()}
        else:
            layers["raster"] = facts
    return layers


def serve():
    # QGIS would show a dialog for an error in a slot, and wait for a click.
    sys.excepthook = lambda *error: uncaught.append("".join(traceback.format_exception(*error)))
    channel = socket.socket(fileno=int(os.environ["RSISOD_TEST_CHANNEL"])).makefile("rw")
    for line in channel:
        name, arguments, keywords = json.loads(line)
        try:
            reply = {"value": (globals().get(name) or getattr(mouse, name))(*arguments, **keywords)}
        except Exception:
            uncaught.append(traceback.format_exc())
        if uncaught:
            reply = {"traceback": uncaught.pop()}
        print(json.dumps(reply, default=str), file=channel, flush=True)
    os._exit(0)


QTimer.singleShot(0, serve)

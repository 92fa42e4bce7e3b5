"""The training recipe: YAML files that options override."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_serializer,
    model_validator,
)

from rsisod.channels import Kind
from rsisod.errors import InputError
from rsisod.models.locate import BUNDLED, is_architecture
from rsisod.paths import StrPath, local_path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a clone keeps them at its top.
RECIPES = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

DEFAULT_NETWORK = "alnet-lite"
# These belong to the network, which the stages of a run share.
_WHOLE_RUN_KEYS = {"model", "network", "pretrained", "start", "stages"}

Share = Annotated[float, Field(ge=0, le=1)]
DataKind = Literal["dataset", "layers"] | None
SectionT = TypeVar("SectionT", bound=BaseModel)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Optimizer(_Section):
    """The optimiser and its schedule; docs/training.md explains each key."""

    kind: Literal["adamw", "muon", "sgd"] = "adamw"
    rate: PositiveFloat = 1e-3
    backbone_factor: NonNegativeFloat = 0.3
    weight_decay: NonNegativeFloat = 0.05
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9
    schedule: Literal["cosine", "triangle", "pgnet"] = "cosine"
    warmup: Annotated[float, Field(gt=0, lt=1)] = 0.05
    final: Share = 0.0
    clip: PositiveFloat | None = None
    average: Annotated[float, Field(ge=0, lt=1)] = 0.0
    frozen: tuple[str, ...] = ()
    keep_statistics: bool = False


class Loss(_Section):
    """The weights of ALNet's boundary terms: β and λ in the paper."""

    attention_weighted: NonNegativeFloat = 1.0
    auxiliary: NonNegativeFloat = 20.0


class Augmentation(_Section):
    """How samples vary. Each `Share` is a probability."""

    flips: Literal["all", "horizontal", "none"] = "all"
    crop: Annotated[float, Field(ge=0, lt=1)] = 0.0
    pad: NonNegativeFloat = 0.0
    rotate: Share = 0.0
    windows: Share = 0.0
    window_scales: tuple[PositiveFloat, PositiveFloat] = (0.7, 3.0)
    empty: Share = 0.0
    splice: Share = 0.0
    colour: Share = 0.0
    false_colour: Share = 0.0
    infrared: Share = 0.0
    enhance: Share = 0.0
    dim: Share = 0.0
    shade: Share = 0.0
    blocky: Share = 0.0
    cloud: Share = 0.0
    tint: Share = 0.0
    degrade: Share = 0.0
    sizes: tuple[PositiveInt, ...] = ()
    mosaics: Annotated[tuple[tuple[PositiveInt, PositiveInt], ...], Field(min_length=1)] = ((1, 1),)


class Objects(_Section):
    """How windows centre on the objects of one class; docs/training.md explains each key."""

    share: Share
    lengths: tuple[PositiveFloat, PositiveFloat] = (12.0, 200.0)
    least: NonNegativeFloat = 0.0
    scales: tuple[PositiveFloat, PositiveFloat] | None = None


class DataSet(_Section):
    """One data set of a mixture; docs/training.md explains each key."""

    name: str | None = None
    terms: str | None = None
    share: NonNegativeFloat = 1.0
    masks: str = "saliency"
    absent: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    objects: dict[str, Objects] = {}
    holds_out: bool = True
    augmentation: Augmentation = Augmentation()

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if math.fsum(objects.share for objects in self.objects.values()) > 1 + 1e-9:
            raise ValueError("the shares of its objects add up to more than 1")
        return self

    @property
    def is_used(self) -> bool:
        """Whether it is trained or validated on."""
        return bool(self.share or self.holds_out)

    @field_serializer("augmentation")
    def _only_its_own_keys(self, settings: Augmentation) -> dict[str, Any]:
        return settings.model_dump(mode="json", exclude_unset=True)


class Layers(_Section):
    """How crops are drawn from a user's rasters; docs/fine-tuning.md explains each key."""

    crop: Annotated[int, Field(gt=0, multiple_of=32)] = 192
    objects: Share = 0.6
    coarse: Share = 0.1
    validation: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    samples: PositiveInt = 1000
    # A stored run without these keys ignored attributes and contacts; fine-tune.yaml sets them.
    class_field: str = "none"
    background: tuple[str, ...] = ()
    contact: bool = False


class Prompts(_Section):
    """How a model that outlines is shown its objects; docs/outlining.md explains each key."""

    points: Share = 0.5
    misframed: Share = 0.4
    jitter: Annotated[float, Field(ge=0, lt=0.4)] = 0.14
    loose: Share = 0.1
    stretch: Annotated[float, Field(ge=1)] = 1.2
    coarsen: Share = 0.25


class Average(_Section):
    """A stage that trains nothing: the weight of each earlier stage's model in their mean."""

    average: Annotated[dict[PositiveInt, PositiveFloat], Field(min_length=1)]


class Config(_Section):
    """Everything that decides a run's result; docs/training.md explains each key."""

    model: str = DEFAULT_NETWORK
    network: dict[str, Any] = {}
    channels: dict[str, Kind] = {}
    pretrained: bool = True
    start: str | None = None
    teacher: str | None = None
    window: PositiveInt | None = None
    seed: NonNegativeInt = 0
    epochs: PositiveInt | None = 30
    repeats: PositiveInt = 1
    max_time: PositiveFloat | None = None
    batch_size: Annotated[int, Field(ge=2)] = 8
    workers: NonNegativeInt | None = None
    devices: PositiveInt = 1
    compile: bool = False
    bfloat16: bool = False
    cache_gb: NonNegativeFloat | None = None
    data: dict[str, DataSet] = {}
    optimizer: Optimizer = Optimizer()
    loss: Loss = Loss()
    augmentation: Augmentation = Augmentation()
    detection: dict[str, Any] = {}
    layers: Layers = Layers()
    prompts: Prompts = Prompts()
    stages: tuple[dict[str, Any], ...] = ()

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.epochs is None and self.max_time is None:
            raise ValueError("set epochs or max_time")
        return self

    @model_validator(mode="after")
    def _fills_its_mosaics(self) -> Self:
        tiles = math.lcm(*map(math.prod, self.augmentation.mosaics))
        if self.batch_size % tiles:
            raise ValueError(f"batch_size must be a multiple of {tiles}, to fill the mosaics")
        return self


def load_config(
    file: StrPath | None,
    options: Mapping[str, Any],
    *,
    data: DataKind = None,
    stored: Path | None = None,
) -> Config:
    """Lay the options over the file, and both over the recipe that comes with the model.

    Args:
        file: A YAML file, or the name of one in configs/.
        options: Top-level keys; those that are None are left out.
        data: The kind of data that the options name, if any.
        stored: A resumed run's recipe. It replaces the model's, which an upgrade may have changed.

    Raises:
        InputError: The file is unreadable, or a key is unknown or has a wrong value.
    """
    chosen = read_settings(stored) if stored else {}
    if stored:
        # Runs from before this key learnt saliency alone, whatever their labels held.
        chosen.setdefault("channels", {"saliency": "saliency"})
    given = {key: value for key, value in options.items() if value is not None}
    chosen = _overlay(_overlay(chosen, read_settings(file) if file else {}), given)
    model = str(chosen.get("model", DEFAULT_NETWORK))
    if stored:
        recipe = {}  # A key that is newer than the run has the default that the run behaved by.
    elif is_architecture(model) and not means_trained_weights(model, data):
        recipe = _own_recipe(model)
        if data == "layers":
            recipe = {key: recipe[key] for key in ("network", "window") if key in recipe}
            recipe = _overlay(read_settings(RECIPES / "fine-tune.yaml"), recipe)
    else:
        recipe = read_settings(RECIPES / "fine-tune.yaml")
    config = _parse(Config, {**_overlay(recipe, chosen), "model": model})
    return _with_options_in_stages(config, given) if config.stages else config


def means_trained_weights(model: str, data: DataKind) -> bool:
    """Tell whether a name stands for its bundled weights, and not for a new network.

    It does on a user's layers. On a data set it does if its own recipe is tied to other data.
    """
    if model not in BUNDLED or not is_architecture(model) or data is None:
        return False
    return data == "layers" or "data" in _own_recipe(model)


def stages_of(config: Config) -> list[Config | Average]:
    """Return each stage's whole recipe: its own keys, laid over those outside `stages`."""
    shared = config.model_dump(mode="json", exclude={"stages"})
    stages: list[Config | Average] = []
    for number, keys in enumerate(config.stages, 1):
        place = f"stage {number}: "
        if fixed := keys.keys() & _WHOLE_RUN_KEYS:
            raise InputError(f"{place}config key {min(fixed)!r} holds for all stages: move it out")
        if "average" in keys:
            stages.append(stage := _parse(Average, keys, place))
            if max(stage.average) >= number:
                raise InputError(f"{place}config average must name earlier stages, from 1")
        else:
            stages.append(_parse(Config, _overlay(shared, keys), place))
    return stages


def _with_options_in_stages(config: Config, options: Mapping[str, Any]) -> Config:
    """Apply the options to every stage, but share out `max_time` by the stages' own lengths."""
    stages = stages_of(config)
    lengths = {n: s.max_time or 1 for n, s in enumerate(stages) if isinstance(s, Config)}
    changed = list(config.stages)
    for index, length in lengths.items():
        own = {key: value for key, value in options.items() if key not in _WHOLE_RUN_KEYS}
        if "max_time" in own:
            own["max_time"] *= length / sum(lengths.values())
        changed[index] = _overlay(changed[index], own)
    return config.model_copy(update={"stages": tuple(changed)})


def _own_recipe(model: str) -> dict[str, Any]:
    return read_settings(RECIPES / f"{'smp' if model.startswith('smp:') else model}.yaml")


def _parse(section: type[SectionT], settings: Mapping[str, Any], place: str = "") -> SectionT:
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        raise InputError(place + _explain(error)) from error


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would keep only the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise yaml.YAMLError(f"{name!r} is set on lines {lines[name]} and {line}; keep one")
            lines[name] = line
        return node


def read_settings(file: StrPath) -> dict[str, Any]:
    """Read a YAML file, or the file of that name in configs/."""
    path = local_path(file, "a config")
    packaged = RECIPES / f"{path.stem}.yaml"
    if not path.is_file() and path.parent in (Path(), Path("configs")) and packaged.exists():
        path = packaged
    try:
        settings = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        names = ", ".join(sorted(recipe.stem for recipe in RECIPES.glob("*.yaml")))
        raise InputError(
            f"config {path} cannot be read ({error.strerror}): give a YAML file or one of {names}"
        ) from error
    except yaml.YAMLError as error:
        raise InputError(f"config {path} is not YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise InputError(f"config {path} must hold lines of the form 'key: value'")
    return {str(key): value for key, value in settings.items()}


def _overlay(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    # A time given alone is the run's length; an epoch count given alone likewise.
    if over.get("max_time") is not None and "epochs" not in over:
        merged["epochs"] = None
    elif over.get("epochs") is not None and "max_time" not in over:
        merged["max_time"] = None
    # Channels have an order, so one list of them replaces another.
    return _merge(merged, over) | {key: over[key] for key in ("channels",) if key in over}


def _merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(under.get(key), dict)
        merged[key] = _merge(under[key], value) if both else value
    return merged


def _explain(error: ValidationError) -> str:
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"unknown config key {key!r}")
        else:
            problems.append(f"config {key or 'as a whole'}: {problem['msg'].lower()}")
    return f"{'; '.join(problems)} (docs/training.md lists the keys)"

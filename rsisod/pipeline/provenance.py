"""What an output records about the run that made it. No folder or address goes in."""

import json
from collections.abc import Mapping, Sequence

from rsisod.channels import Channel, override_defaults, wanted_classes
from rsisod.models.metadata import ModelInfo
from rsisod.options import DetectOptions, ObjectOptions, ReadOptions
from rsisod.pipeline.loading import LoadedModel


def describe_run(model: LoadedModel, info: ModelInfo, options: DetectOptions) -> dict[str, str]:
    """Return the metadata of a detected layer."""
    used = {
        **{key: getattr(info, key) for key in ("window", "overlap", "scales", "fusion")},
        **vars(
            ReadOptions.pick(vars(options)).over(
                ReadOptions(**info.reading, resolution=info.resolution)
            )
        ),
        "aoi": options.aoi is not None,
    }
    del used["bbox"]
    if model.options.model_input:
        used["model_input"] = model.options.model_input
    metadata = {"model": model.name, "model_sha256": model.sha256, "options": json.dumps(used)}
    return with_object_options(metadata, info.channels, options)


def with_object_options(
    metadata: Mapping[str, str], channels: Sequence[Channel], options: ObjectOptions
) -> dict[str, str]:
    """Add how polygons are made to a run's metadata. A value that differs by class is a mapping."""
    used = json.loads(metadata.get("options", "{}")) | vars(ObjectOptions.pick(vars(options)))
    used["classes"] = classes = wanted_classes(channels, options.classes)
    kept = [c for c in override_defaults(channels, options) if c.class_name in classes]
    for key in ("threshold", "min_score"):
        values = {channel.class_name: getattr(channel, key) for channel in kept}
        used[key] = getattr(kept[0], key) if len(set(values.values())) == 1 else values
    return {**metadata, "options": json.dumps(used)}

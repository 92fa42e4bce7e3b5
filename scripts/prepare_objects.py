"""Build the sets that train `alnet-objects` and `alnet-outline`, from their public sources.

Run: python scripts/prepare_objects.py SOURCES OUT [--sets NAME...]
A repository that SOURCES lacks is cloned into it. A set that OUT already holds is left as it is.
docs/training-data.md describes the sets and their terms.
"""

import argparse
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from object_sets import (
    courts,
    deepglobe,
    eorssd,
    hrsc,
    isaid,
    moravia,
    orthophotos,
    outlined,
    painted,
    pasted,
    refineries,
    roofs,
    satellite,
    scenes,
    water,
    wetlands,
)
from object_sets.coco import CHANNELS, CLASSES, Picture, write_set
from object_sets.sources import (
    AID,
    AMAZON,
    COURTS,
    DEEPGLOBE,
    DUBAI,
    FAIR_MODELS,
    FAIR_UTILITIES,
    HRSC,
    ILLINOIS,
    IOWA,
    ISAID,
    MERCED,
    MORAVIA,
    MULTISPECTRAL,
    RESISC,
    RSSCN7,
    SENTINEL,
    TANKS,
    Source,
)

from rsisod.errors import RsisodError

# For each set: its categories, and its pictures given the folder of sources.
Sets = dict[str, tuple[Sequence[str], Callable[[Path], Iterable[Picture]]]]

FARMLAND = ("aircraft", "ship", "sports", "water")  # Grain bins are too much like tanks.


def with_validation(
    name: str,
    categories: Sequence[str],
    source: Source,
    pictures: Callable[[Path, bool], Iterable[Picture]],
) -> Sets:
    """Return a set for training, and the part of its source that is set aside for validation."""
    return {
        name: (categories, lambda root: pictures(source.checkout(root), False)),
        f"{name}-validation": (categories, lambda root: pictures(source.checkout(root), True)),
    }


SETS: Sets = {
    "isaid": (CLASSES, lambda root: isaid.tiles(ISAID.checkout(root))),
    "isaid-cars": (CLASSES, lambda root: isaid.tiles(ISAID.checkout(root), isaid.has_large_cars)),
    "eorssd-classes": (CHANNELS, eorssd.classified),
    "refineries": (("aircraft", "tank"), lambda root: refineries.tiles(TANKS.checkout(root))),
    "ports": (("aircraft", "ship"), lambda root: refineries.ports(TANKS.checkout(root))),
    "sports-grounds": (
        ("aircraft", "ship", "tank", "sports", "water"),
        lambda root: outlined.sports_grounds(AID.checkout(root), "sports-grounds"),
    ),
    "stadiums": (
        ("aircraft", "ship", "tank", "sports"),
        lambda root: outlined.sports_grounds(AID.checkout(root), "stadiums"),
    ),
    "landmarks": (
        ("aircraft", "ship", "tank"),
        lambda root: outlined.landmarks(AID.checkout(root)),
    ),
    "ground": (CLASSES, lambda root: scenes.ground(RESISC.checkout(root), RSSCN7.checkout(root))),
    "inland-water": (
        CLASSES,
        lambda root: outlined.inland_water(
            RESISC.checkout(root), RSSCN7.checkout(root), AID.checkout(root)
        ),
    ),
    "s2-water": (CLASSES, lambda root: water.sentinel_lakes(SENTINEL.checkout(root))),
    "dubai": (("water",), lambda root: water.dubai(DUBAI.checkout(root))),
    "moravia": (CLASSES[:-1], lambda root: moravia.scenes(MORAVIA.checkout(root))),
    "composites": (CLASSES, lambda root: satellite.composites(MULTISPECTRAL.checkout(root))),
    "rain-forest": (CLASSES, lambda root: satellite.rain_forest(AMAZON.checkout(root))),
    "berths": (("ship", "water"), lambda root: hrsc.harbours(HRSC.checkout(root))),
    "tennis-courts": (
        ("aircraft", "ship", "tank", "sports"),
        lambda root: courts.tennis_courts(COURTS.checkout(root)),
    ),
    "farm-ponds": (CLASSES[:-1], lambda root: outlined.farm_ponds(RSSCN7.checkout(root))),
    "wetlands": (CLASSES, lambda root: wetlands.pools(RESISC.checkout(root))),
    "pasted-ponds": (
        CLASSES[:-1],
        lambda root: pasted.ponds(RESISC.checkout(root), RSSCN7.checkout(root), AID.checkout(root)),
    ),
    "painted-lakes": (
        CLASSES[:-1],
        lambda root: painted.districts(
            RESISC.checkout(root), RSSCN7.checkout(root), AID.checkout(root)
        ),
    ),
    **with_validation("deepglobe", CLASSES[:-1], DEEPGLOBE, deepglobe.tiles),
    **with_validation("illinois", FARMLAND, ILLINOIS, orthophotos.illinois),
    **with_validation("iowa", FARMLAND, IOWA, orthophotos.iowa),
    **with_validation("us-rivers", CLASSES[:-1], MERCED, orthophotos.rivers),
    **with_validation("lagoons", ("aircraft", "water"), TANKS, refineries.lagoons),
    "drone-roofs": (("roof",), lambda root: roofs.drone_towns(FAIR_UTILITIES.checkout(root))),
    "banepa-roofs": (("roof",), lambda root: roofs.banepa(FAIR_MODELS.checkout(root))),
    "moravia-roofs": (("roof",), lambda root: roofs.moravia(MORAVIA.checkout(root))),
    "faint-water": (
        ("aircraft", "water"),
        lambda root: outlined.faint_water(RSSCN7.checkout(root)),
    ),
    "resisc-lakes": (CLASSES, lambda root: water.resisc_lakes(root / "resisc-lakes")),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="the folder of checkouts")
    parser.add_argument("out", type=Path, help="the folder to write the sets in")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS), metavar="NAME")
    args = parser.parse_args(arguments)
    for name in args.sets:
        if (args.out / name).exists():
            print(f"{name}: exists, remove it to build it again")
            continue
        categories, pictures = SETS[name]
        try:
            counts = write_set(args.out / name, categories, pictures(args.sources))
        except (OSError, RsisodError, subprocess.CalledProcessError) as error:
            parser.exit(1, f"cannot build {name}: {error}\n")
        print(f"{name}:", ", ".join(f"{count} {what}" for what, count in counts.items()))


if __name__ == "__main__":
    main()

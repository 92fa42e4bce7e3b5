"""Average the weights of runs that continue one another.

Run: python scripts/average_models.py RUN... --out FILE.safetensors
The result has the last run's detection defaults.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from rsisod.models.file import load_trained, save_model
from rsisod.training.optimization import averaged_tensors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists: choose another --out")
    networks, infos = zip(*map(load_trained, args.runs), strict=True)
    if any((i.architecture, i.options) != (infos[0].architecture, infos[0].options) for i in infos):
        parser.error("the runs must have the same network")
    for tensors in zip(*map(averaged_tensors, networks), strict=True):
        tensors[-1].copy_(torch.stack(tensors).mean(0))
    # No run's own scores are those of the average.
    runs = [info.provenance for info in infos]
    provenance = {"data": runs[-1].get("data"), "average_of": runs}
    save_model(networks[-1], replace(infos[-1], provenance=provenance), args.out)


if __name__ == "__main__":
    main()

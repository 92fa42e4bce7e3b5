"""The folder of a training run."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from rsisod.errors import InputError, OutputError
from rsisod.files import replacing
from rsisod.models.locate import run_files
from rsisod.training.config import Config, read_settings

# These may change between a run and its resume.
_FREE_KEYS = {"epochs", "max_time", "workers", "compile"}


@dataclass(frozen=True)
class RunFolder:
    """The files that a run keeps in `path`."""

    path: Path

    @property
    def config(self) -> Path:
        """The whole recipe, which `--config` takes."""
        return self.path / "config.yaml"

    @property
    def checkpoint(self) -> Path:
        """The state to resume from."""
        return self.path / "last.ckpt"

    @property
    def history(self) -> Path:
        """A row of figures for each epoch."""
        return self.path / "history.csv"

    def check(self, config: Config, *, resume: bool, overwrite: bool) -> None:
        """Refuse to lose an earlier run, or to resume it with another recipe."""
        if resume and self.checkpoint.exists():
            stored, wanted = read_settings(self.config), config.model_dump(mode="json")
            for key in wanted.keys() - _FREE_KEYS:
                if stored.get(key) != wanted[key]:
                    raise InputError(
                        f"the run in {self.path} has {key} {stored.get(key)}, not {wanted[key]}: "
                        "resume it as it was, or choose another --out"
                    )
            return
        kept = [self.checkpoint, *run_files(self.path)]
        # A config alone is a run that died before it learnt anything, unless a user wrote it.
        if self.config.exists() and read_settings(self.config).keys() != Config.model_fields.keys():
            kept.append(self.config)
        if not overwrite and (found := next((file for file in kept if file.exists()), None)):
            raise OutputError(
                f"{found} exists: pass --resume to go on, --overwrite to start again, "
                "or choose another --out"
            )

    def start(self, config: Config, *, resume: bool) -> None:
        """Store the recipe. An earlier model stays until the new one is done."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not (resume and self.checkpoint.exists()):
                self.checkpoint.unlink(missing_ok=True)
                self.history.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(
                f"{self.path} cannot be written ({error.strerror}): choose another --out"
            ) from error
        with replacing(self.config) as staging:
            settings = yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False)
            staging.write_text(settings, encoding="utf-8")

    def record(self, row: Mapping[str, float]) -> None:
        """Append one epoch's figures to the history."""
        with self.history.open("a", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(row))
            if file.tell() == 0:
                writer.writeheader()
            writer.writerow({name: round(value, 5) for name, value in row.items()})

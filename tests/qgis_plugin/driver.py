"""Drives real QGIS, in child processes and a new profile, from a Python that has no QGIS."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

PLUGIN = "rsisod_qgis"
TIMEOUT = 300
# QGIS would ask its servers for news and for updates.
OFFLINE = """\
[core]
NewsFeed\\httpsfeedqgisorg\\disabled=true
[plugin-manager]
automatically-check-for-updates=false
"""


def qgis_environment():
    """Return the environment in which QGIS runs, or None where there is no QGIS."""
    # QGIS wants DISPLAY to exist, even off screen.
    environment = {**os.environ, "QT_QPA_PLATFORM": "offscreen", "DISPLAY": ""}
    environment.pop("RSISOD_EXECUTABLE", None)
    if prefix := environment.get("RSISOD_TEST_QGIS"):
        assert Path(prefix, "bin/qgis_process").exists(), f"{prefix} holds no QGIS"
        activate = 'for f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$f"; done >&2; env -0'
        environment.update(CONDA_PREFIX=prefix, PATH=f"{prefix}/bin:{environment['PATH']}")
        listing = subprocess.run(["bash", "-c", activate], env=environment, capture_output=True)
        environment = dict(os.fsdecode(v).split("=", 1) for v in listing.stdout.split(b"\0") if v)
    if not shutil.which("qgis_process", path=environment["PATH"]):
        return None
    # Without the tests' own rsisod, so that each test chooses its engine.
    folders = environment["PATH"].split(os.pathsep)
    path = [
        f for f in folders if Path(f, "qgis_process").exists() or not Path(f, "rsisod").exists()
    ]
    return {**environment, "PATH": os.pathsep.join(path), "PROJ_NETWORK": "OFF"}


class Profile:
    """A new QGIS profile under `root`."""

    def __init__(self, root, environment):
        self.root = root
        self.folder = root / "profiles/default"
        self.environment = {**environment, "QGIS_CUSTOM_CONFIG_PATH": str(root)}
        (self.folder / "QGIS").mkdir(parents=True)
        for name in ("QGIS3.ini", "QGIS4.ini"):
            (self.folder / "QGIS" / name).write_text(OFFLINE)

    def process(self, *arguments, **variables):
        """Run `qgis_process`."""
        return subprocess.run(
            ["qgis_process", *map(str, arguments)],
            env={**self.environment, **variables},
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT,
        )


class Desktop:
    """A running QGIS. `desktop.name(...)` calls the function of that name in inside.py,
    or in inside_mouse.py.
    """

    def __init__(self, profile):
        self.log = profile.root / "qgis.log"
        script = Path(__file__).with_name("inside.py")
        command = ["qgis", "--nologo", "--noversioncheck", "--code", script]
        if shutil.which("xvfb-run"):  # Off screen, QGIS 3.34 crashes for want of a clipboard.
            command = ["xvfb-run", "-a", "env", "QT_QPA_PLATFORM=xcb", *command]
        ours, theirs = socket.socketpair()
        with ours, theirs, self.log.open("w") as log:
            self._process = subprocess.Popen(
                command,
                env={
                    **profile.environment,
                    "RSISOD_TEST_CHANNEL": str(theirs.fileno()),
                    "RSISOD_TEST_FOLDER": str(script.parent),
                },
                pass_fds=[theirs.fileno()],
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            ours.settimeout(TIMEOUT)
            self._channel = ours.makefile("rw")

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            request = json.dumps([name, arguments, keywords], default=str)
            line = None
            with suppress(OSError):
                print(request, file=self._channel, flush=True)
                line = self._channel.readline()
            assert line, f"QGIS gave no answer:\n{self.log.read_text()[-3000:]}"
            reply = json.loads(line)
            assert "traceback" not in reply, reply["traceback"]
            return reply["value"]

        return call

    def close(self):
        os.killpg(self._process.pid, signal.SIGTERM)
        self._process.wait()
        self._channel.close()

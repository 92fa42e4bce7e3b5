"""Running commands for the speed benchmarks: timed, watched, as servers, or in QGIS."""

import json
import runpy
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

RSISOD = [sys.executable, "-m", "rsisod"]
ROOT = Path(__file__).parents[1]

# A child's peak memory starts at its parent's, so a small process stands between.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
seconds = time.perf_counter() - started
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(seconds, peak * (1 if sys.platform == "darwin" else 1024))
"""


class Measured(NamedTuple):
    """A whole command's wall time, peak resident memory and last line of output."""

    seconds: float
    megabytes: float
    last_line: str


def timed(action: Callable[[], object]) -> float:
    """Return the wall seconds of a call."""
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def measure(*command: object) -> Measured:
    """Run a command in a new process."""
    meter = [sys.executable, "-c", _METER, *map(str, command)]
    *lines, last = subprocess.check_output(meter, text=True).splitlines()
    seconds, peak = map(float, last.split())
    return Measured(seconds, peak / 1e6, lines[-1])


def disturb(
    command: list[object], share: float, action: Callable[[subprocess.Popen[str]], None]
) -> float:
    """Run rsisod, calling `action` once `share` is done; return the first share reported."""
    shares = [0.0]
    arguments = [*map(str, command), "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        for event in map(json.loads, process.stdout):
            if event["event"] == "progress":
                shares.append(event["done"] / event["total"])
                if shares[-2] < share <= shares[-1]:
                    action(process)
    return shares[1]


@contextmanager
def dask_cluster(folder: Path, workers: int) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """Start a scheduler and one-thread workers on loopback; yield its address and the workers."""
    from distributed import Client

    meeting = folder / f"scheduler-{time.time_ns()}.json"

    def start(program: str, *arguments: str) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments]
        where = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        return subprocess.Popen(
            [*command, *where, f"--scheduler-file={meeting}"], stderr=subprocess.DEVNULL
        )

    processes = [start("scheduler", "--port=0")]
    processes += [start("worker", "--nthreads=1", "--no-nanny") for _ in range(workers)]
    try:
        with Client(scheduler_file=meeting) as client:
            client.wait_for_workers(workers, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


class Engine:
    """A running `rsisod serve` that has said that it is ready."""

    def __init__(self) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([*RSISOD, "serve"], text=True, **pipes)
        self._process.stdout.readline()

    def ask(self, method: str, **params: object) -> None:
        """Wait for the answer to a request. A click on plain ground is no failure."""
        request = {"id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self._process.stdin, flush=True)
        lines = map(json.loads, self._process.stdout)
        last = next(line for line in lines if line.keys() & {"result", "error"})
        if "error" in last and "stands out" not in last["error"]["message"]:
            raise SystemExit(last["error"]["message"])

    def close(self) -> None:
        self._process.communicate()


class Qgis:
    """A new QGIS profile with the plugin, whose engine is this Python's rsisod."""

    def __init__(self, root: Path) -> None:
        driver = runpy.run_path(str(ROOT / "tests/qgis_plugin/driver.py"))
        if not (environment := driver["qgis_environment"]()):
            raise SystemExit("no QGIS: set RSISOD_TEST_QGIS, or leave qgis_process out")
        self._profile, plugin = driver["Profile"](root, environment), driver["PLUGIN"]
        shutil.copytree(ROOT / "qgis_plugin", self._profile.folder / "python/plugins" / plugin)
        self._profile.process("plugins", "enable", plugin).check_returncode()

    def run(self, algorithm: str, *parameters: str) -> None:
        engine = Path(sys.executable).with_name("rsisod")
        done = self._profile.process("run", algorithm, "--", *parameters, RSISOD_EXECUTABLE=engine)
        if done.returncode:
            raise SystemExit(done.stderr)


@contextmanager
def serving_files(folder: Path) -> Iterator[str]:
    """Serve a folder on loopback, by byte range; yield its URL."""
    command = [sys.executable, Path(__file__).with_name("range_server.py"), folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        finally:
            server.kill()

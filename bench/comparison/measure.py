"""Runs the benchmarks of a case, and collects their figures."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import network
from .launch import Launch, Launcher
from .model import MIB, OPEN_MPI, STREAM, Case, Series
from .processes import ComparisonError, run
from .results import Outcome, Results


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as folder:
        yield Path(folder)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


@dataclass
class _Measurement:
    """The runs of one case. Each adds its figures to `outcome`."""

    outcome: Outcome
    launcher: Launcher
    versions: dict[str, str]
    seconds: float
    turns: int

    def _flags(self, series: Series, scratch: Path) -> list[str]:
        case = self.outcome.case
        flags = ["--seconds", str(self.seconds), *case.flags, *series.flags]
        flags += ["--sizes", ",".join(map(str, case.sizes)), "--json", f"{scratch}/results.json"]
        return [*flags, "--meet", f"{scratch}/barrier"] if case.metric == "time" else flags

    def _add(self, series: Series, launch: Launch, samples: list[list[float]]) -> None:
        ways = self.outcome.samples.setdefault(series.label, {})
        ways.setdefault(launch.name, []).extend(samples)

    def _note_version(self, name: str, description: str) -> None:
        self.versions[name] = description.partition(" over ")[0]

    def run_separately(self, series: Series, launch: Launch) -> None:
        """One series in processes of its own, which gives one sample."""
        case = self.outcome.case
        with _scratch_folder() as scratch:
            start = time.monotonic()
            run([*launch.command, *self._flags(series, scratch)], os.environ | launch.environment)
            seconds = time.monotonic() - start
            report = json.loads((scratch / "results.json").read_text(encoding="utf-8"))
        rows = report["results"]
        if len(rows) != len(case.sizes):
            raise ComparisonError(f"{launch.name} could not run every size of {case.name}")
        self._note_version(launch.name, report["library"])
        self.outcome.algorithms[series.label] = [row["algorithm"] for row in rows]
        figures = {
            "time": [row["time_us"] for row in rows],
            "memory": [row["memory_bytes"] / MIB for row in rows],
            "start-up": [seconds],
        }
        self._add(series, launch, [figures[case.metric]])

    def run_paired(self, launch: Launch, chosen: list[Series]) -> None:
        """All libraries in the same processes, which gives one sample for each turn."""
        paired = [series for series in chosen if series.library != STREAM]
        if not paired:
            return
        with _scratch_folder() as scratch:
            command = [*launch.command, str(self.turns)]
            for series in paired:
                library = self.launcher.library_argument(series.library)
                command += [library, *self._flags(series, scratch), "+"]
            # Two builds of plait in one process would use the same keys in the launcher's store.
            stores = {"PLAIT_STORE": f"file://{scratch}", "GLOO_STORE": str(scratch)}
            run(command[:-1], os.environ | launch.environment | stores)
            sizes = json.loads((scratch / "results.json").read_text(encoding="utf-8"))
        for series, rows in zip(paired, zip(*sizes, strict=True), strict=True):
            name = launch.name if series.library == OPEN_MPI else series.library
            self._note_version(name, rows[0]["library"])
            self.outcome.algorithms[series.label] = [row["algorithm"] for row in rows]
            turns = zip(*(row["turns_us"] for row in rows), strict=True)
            self._add(series, launch, [list(turn) for turn in turns])

    def run_stream(self, series: Series, launch: Launch, cluster: network.Cluster) -> None:
        """iperf3 is a program of its own, so its rate right after a run counts for each turn."""
        rate = cluster.stream_rate()
        microseconds = [1e6 * size / rate for size in self.outcome.case.sizes]
        self._add(series, launch, [microseconds] * self.turns)

    def run_once(self, cluster: network.Cluster | None) -> None:
        """One run of every series."""
        case = self.outcome.case
        if not case.paired:
            for series in case.series:
                for launch in self.launcher.separate_launches(series.library, case):
                    self.run_separately(series, launch)
            return
        for launch, chosen in self.launcher.paired_launches(case, cluster):
            self.run_paired(launch, chosen)
            for series in chosen:
                if cluster and series.library == STREAM:
                    self.run_stream(series, launch, cluster)


def measure(
    case: Case, launcher: Launcher, results: Results, seconds: float, turns: int
) -> Outcome:
    """Runs the case `results.repeats` times, and notes the libraries' versions in `results`.

    `seconds` is the time for one series at one size in one run.
    """
    outcome = Outcome(case, paired=case.paired, machine=results.machine)
    turns = min(turns, case.max_turns or turns)
    measurement = _Measurement(outcome, launcher, results.versions, seconds, turns)
    with ExitStack() as stack:
        stack.callback(_show_progress, "")
        cluster = None
        if case.network in ("shaped", "delayed"):
            outcome.skipped = network.unavailable()
            if outcome.skipped:
                return outcome
            cluster = stack.enter_context(network.make_cluster(case.network == "delayed"))
        for repeat in range(results.repeats):
            _show_progress(f"{case.name}, run {repeat + 1} of {results.repeats}")
            measurement.run_once(cluster)
    return outcome

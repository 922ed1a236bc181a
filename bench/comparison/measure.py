"""Runs the series of a case in turn, again and again."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from . import network
from .launch import Launch, Launcher
from .model import MIB, STREAM, Case, Series
from .processes import ComparisonError, run
from .results import Outcome, Results


def _run_benchmark(
    launch: Launch, series: Series, flags: Sequence[str], outcome: Outcome, results: Results
) -> list[float]:
    case = outcome.case
    with tempfile.TemporaryDirectory(prefix="plait-bench-") as scratch:
        output = Path(scratch, "results.json")
        command = [*launch.command, *flags, *case.flags, *series.flags]
        command += ["--sizes", ",".join(map(str, case.sizes)), "--json", str(output)]
        if case.metric == "time":
            command += ["--meet", f"{scratch}/barrier"]
        start = time.monotonic()
        run(command, os.environ | launch.environment | {"GLOO_STORE": scratch})
        seconds = time.monotonic() - start
        report = json.loads(output.read_text(encoding="utf-8"))
    rows = report["results"]
    if len(rows) != len(case.sizes):
        raise ComparisonError(f"{launch.name} could not run every size of {case.name}")
    results.versions[launch.name] = report["library"].partition(" over ")[0]
    outcome.algorithms[series.label] = [row["algorithm"] for row in rows]
    if case.metric == "start-up":
        return [seconds]
    return [
        row["memory_bytes"] / MIB if case.metric == "memory" else row["time_us"] for row in rows
    ]


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def measure(case: Case, launcher: Launcher, flags: Sequence[str], results: Results) -> Outcome:
    """The machine's speed drifts, so no library gets all its repeats in a row."""
    outcome = Outcome(case)
    with ExitStack() as stack:
        stack.callback(_show_progress, "")
        cluster = None
        if case.network in ("shaped", "delayed"):
            outcome.skipped = network.unavailable()
            if outcome.skipped:
                return outcome
            cluster = stack.enter_context(network.make_cluster(case.network == "delayed"))
        for repeat in range(results.repeats):
            for series in case.series:
                _show_progress(f"{case.name}, {repeat + 1} of {results.repeats}: {series.label}")
                ways = outcome.samples.setdefault(series.label, {})
                if cluster and series.library == STREAM:
                    rate = cluster.stream_rate()
                    ways.setdefault(STREAM, []).append([1e6 * size / rate for size in case.sizes])
                    continue
                for launch in launcher.launches(series.library, case, cluster):
                    figures = _run_benchmark(launch, series, flags, outcome, results)
                    ways.setdefault(launch.name, []).append(figures)
    return outcome

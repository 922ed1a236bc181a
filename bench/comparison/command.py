"""The command line of bench/compare."""

import argparse
import json
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from . import cases, tables
from .launch import Launcher
from .measure import measure
from .model import Case
from .processes import ComparisonError, run
from .results import Results

ROOT = Path(__file__).resolve().parents[2]
MAX_TURNS = 1000
"""The most that paired-bench takes."""


def _sizes(text: str) -> tuple[int, ...]:
    sizes = set()
    for word in text.split(","):
        match = re.fullmatch(r"\s*([1-9]\d*)\s*(?:([kmg])i?)?b?\s*", word.lower())
        if not match:
            raise argparse.ArgumentTypeError(f"{word!r} is no size, such as 8, 64K or 25M")
        sizes.add(int(match[1]) << 10 * " kmg".index(match[2] or " "))
    return tuple(sorted(sizes))


def _cases(name: str) -> list[Case]:
    found = cases.named(name)
    if not found:
        raise argparse.ArgumentTypeError(f"{name!r} is no case; --help lists them")
    return found


def _parse() -> argparse.Namespace:
    listing = "\n".join(f"  {case.name:20}{case.title}" for case in cases.CASES)
    parser = argparse.ArgumentParser(
        description="Times plait, Open MPI and gloo in turns, and compares their speeds.",
        epilog=f"cases (the part before a hyphen picks a family, and 'all' every one):\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", type=_cases, metavar="CASE", help="default: allreduce tcp")
    add("-r", "--repeats", type=int, default=5, help="runs of each case; default 5")
    add("-t", "--turns", type=int, default=15, help="turns in each run; default 15")
    add("-s", "--sizes", type=_sizes, help="in place of each case's, as 8,1K,25M")
    add("-S", "--seconds", type=float, default=0.06, help="per series, size and run; default 0.06")
    add("--only", metavar="TEXT", help="just the series whose label holds this, as plait")
    add("--openmpi5", action="store_true", help="add conda-forge's Open MPI 5, and take the faster")
    add("--against", type=Path, metavar="LIBPLAIT", help="compare with this libplait.so instead")
    add("--json", type=Path, help="default: compare.json in the build folder")
    add("--build", type=Path, default=ROOT / "build-bench", help="default: build-bench")
    add("--no-build", action="store_true", help="take the build as it is")
    add("--build-only", action="store_true", help="install and build, and measure nothing")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    if not 1 <= arguments.turns <= MAX_TURNS:
        parser.error(f"--turns must be from 1 to {MAX_TURNS}")
    if arguments.against and not arguments.against.is_file():
        parser.error(f"--against takes the path of a libplait.so; {arguments.against} is no file")
    chosen = arguments.cases or [cases.named("allreduce"), cases.named("tcp")]
    arguments.cases = [_with_options(case, arguments) for family in chosen for case in family]
    for case in arguments.cases:
        if arguments.against and not case.paired:
            parser.error(f"--against needs a case whose series take turns, and {case.name} is none")
        if not case.series:
            parser.error(f"no series of {case.name} has {arguments.only!r} in its label")
    return arguments


def _with_options(case: Case, arguments: argparse.Namespace) -> Case:
    if arguments.against:
        case = cases.against_other_build(case)
    series = tuple(s for s in case.series if (arguments.only or "").lower() in s.label.lower())
    labels = {None, *(each.label for each in series)}
    ratios = tuple(ratio for ratio in case.ratios if {ratio.over, ratio.under} <= labels)
    sizes = case.sizes if case.metric == "start-up" else arguments.sizes or case.sizes
    return replace(case, series=series, ratios=ratios, sizes=sizes)


def _set_up(arguments: argparse.Namespace) -> Launcher:
    build = arguments.build.resolve()
    if not arguments.no_build:
        wanted = ["openmpi5"] if arguments.openmpi5 else []
        wanted += {case.network for case in arguments.cases}
        command = [str(ROOT / "bench/comparison/set-up"), str(build), *wanted]
        if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
            raise ComparisonError("the set-up failed")
    openmpi5 = (build / "openmpi5").resolve(True) if arguments.openmpi5 else None
    return Launcher(build, openmpi5, arguments.against and arguments.against.resolve())


def _machine(cores: int) -> str:
    facts = {row["field"]: row["data"] for row in json.loads(run(["lscpu", "--json"]))["lscpu"]}
    family = f"family {facts.get('CPU family:', '?')}, model {facts.get('Model:', '?')}"
    return f"{cores} cores of {facts.get('Model name:', 'a processor')} ({family})"


def _compare(arguments: argparse.Namespace) -> None:
    launcher = _set_up(arguments)
    if arguments.build_only:
        return
    path = arguments.json or launcher.build / "compare.json"
    results = Results(_machine(launcher.cores), arguments.repeats)
    for case in (cases.for_processor(each, results.machine) for each in arguments.cases):
        outcome = measure(case, launcher, results, arguments.seconds, arguments.turns)
        print(tables.section(outcome, every_size=True), flush=True)
        results.outcomes.append(outcome)
        results.save(path)
    print(f"{tables.conditions(results)}\nSaved in {path}")


def main() -> None:
    """Whatever ends it, the namespaces and processes that it made are removed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _compare(_parse())
    except (ComparisonError, OSError) as error:
        sys.exit(f"compare: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)

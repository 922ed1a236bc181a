"""Measured figures, the ratios between them, and their JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from .model import OPEN_MPI, Case, Ratio, Series

JSON_VERSION = 2
"""Version 1 has no number in it, no paired outcomes, and names the machine only at the top."""


@dataclass
class Outcome:
    """The measurements of one case."""

    case: Case
    samples: dict[str, dict[str, list[list[float]]]] = field(default_factory=dict)
    """By series, way of running it, sample and size. A sample is a turn if paired, else a run."""
    algorithms: dict[str, list[str]] = field(default_factory=dict)
    """By series and size: the fastest algorithm of the last repeat."""
    skipped: str | None = None
    paired: bool = False
    """The series took turns in the same processes, so their samples correspond one to one."""
    machine: str = ""
    """Kept with each case, because a report may merge the files of several machines."""

    def sample_count(self) -> int:
        """How many figures each median is taken over."""
        return min(len(runs) for ways in self.samples.values() for runs in ways.values())

    def _samples_at(self, label: str, way: str, size_index: int) -> list[float]:
        return [sample[size_index] for sample in self.samples[label][way]]

    def _median_ratio(self, over: str, under: str, way: str, size_index: int) -> float:
        above, below = (self._samples_at(label, way, size_index) for label in (over, under))
        return median(x / y for x, y in zip(above, below, strict=True))

    def _best_way(self, size_index: int, label: str, *others: str) -> str:
        """The way of running that counts at one size, among those that all these series had.

        Paired series must all come from the same processes. Those are the ones whose version of
        Open MPI did best against the first series, which is plait.
        """
        ways = [way for way in self.samples[label] if all(way in self.samples[x] for x in others)]
        first = self.case.series[0].label
        if self.paired and OPEN_MPI in self.samples:
            return min(ways, key=lambda way: self._median_ratio(OPEN_MPI, first, way, size_index))
        return min(ways, key=lambda way: median(self._samples_at(label, way, size_index)))

    def medians(self, label: str) -> list[float]:
        """One for each size."""
        return [
            median(self._samples_at(label, self._best_way(index, label), index))
            for index in range(len(self.case.sizes))
        ]

    def ratios(self, ratio: Ratio) -> list[float]:
        """For each size, the median of the turns' ratios if paired, else the ratio of medians."""
        if not ratio.under:
            values = self.medians(ratio.over)
        elif self.paired:
            labels = ratio.over, ratio.under
            values = [
                self._median_ratio(*labels, self._best_way(index, *labels), index)
                for index in range(len(self.case.sizes))
            ]
        else:
            over, under = self.medians(ratio.over), self.medians(ratio.under)
            values = [x / y for x, y in zip(over, under, strict=True)]
        return [ratio.factor * value for value in values]

    def meets(self, ratio: Ratio) -> bool:
        """Whether every target of the ratio holds."""
        values = self.ratios(ratio)
        return (
            geometric_mean(values) >= (ratio.mean_at_least or 0)
            and min(values) >= (ratio.at_least or 0)
            and (ratio.at_most is None or max(values) <= ratio.at_most)
        )


def _outcome_from(stored: dict[str, Any], machine: str) -> Outcome:
    case = stored["case"]
    series = tuple(Series(**each) for each in case["series"])
    ratios = tuple(Ratio(**each) for each in case["ratios"])
    stored["case"] = Case(**case | {"series": series, "ratios": ratios})
    stored["machine"] = stored.get("machine") or machine
    return Outcome(**stored)


@dataclass
class Results:
    """A run of the comparison."""

    machine: str
    repeats: int
    versions: dict[str, str] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """Writes the JSON."""
        path.write_text(
            json.dumps({"version": JSON_VERSION, **asdict(self)}) + "\n", encoding="utf-8"
        )

    @staticmethod
    def load(paths: Sequence[Path]) -> "Results":
        """Reads and merges files that `save` wrote."""
        runs = [_results_from(path) for path in paths]
        latest = {each.case.name: each for run in runs for each in run.outcomes}
        return Results(
            "; ".join(dict.fromkeys(run.machine for run in runs)),
            min(run.repeats for run in runs),
            {name: version for run in runs for name, version in run.versions.items()},
            list(latest.values()),
        )


def _results_from(path: Path) -> Results:
    try:
        stored = dict(json.loads(path.read_text(encoding="utf-8")))
        version = stored.pop("version", 1)
        if version <= JSON_VERSION:
            outcomes = [_outcome_from(each, stored["machine"]) for each in stored.pop("outcomes")]
            return Results(**stored, outcomes=outcomes)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} was not written by bench/compare ({error})") from None
    raise ValueError(f"{path} has version {version}; this reads up to version {JSON_VERSION}")

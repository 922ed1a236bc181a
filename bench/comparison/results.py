"""Measured figures, the ratios between them, and their JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from .model import Case, Ratio, Series


@dataclass
class Outcome:
    """The measurements of one case."""

    case: Case
    samples: dict[str, dict[str, list[list[float]]]] = field(default_factory=dict)
    """By series, way of running it, repeat and size."""
    algorithms: dict[str, list[str]] = field(default_factory=dict)
    """By series and size: the fastest algorithm of the last repeat."""
    skipped: str | None = None

    def sample_count(self) -> int:
        """How many figures each median is taken over."""
        return min(len(runs) for ways in self.samples.values() for runs in ways.values())

    def medians(self, label: str) -> list[float]:
        """For each size, that of the way that did best."""
        ways = [map(median, zip(*runs, strict=True)) for runs in self.samples[label].values()]
        return [min(figures) for figures in zip(*ways, strict=True)]

    def ratios(self, ratio: Ratio) -> list[float]:
        """One for each size."""
        over = self.medians(ratio.over)
        under = self.medians(ratio.under) if ratio.under else [1.0] * len(over)
        return [ratio.factor * x / y for x, y in zip(over, under, strict=True)]

    def meets(self, ratio: Ratio) -> bool:
        """Whether every target of the ratio holds."""
        values = self.ratios(ratio)
        return (
            geometric_mean(values) >= (ratio.mean_at_least or 0)
            and min(values) >= (ratio.at_least or 0)
            and (ratio.at_most is None or max(values) <= ratio.at_most)
        )


def _outcome_from(stored: dict[str, Any]) -> Outcome:
    case = stored["case"]
    series = tuple(Series(**each) for each in case["series"])
    ratios = tuple(Ratio(**each) for each in case["ratios"])
    stored["case"] = Case(**case | {"series": series, "ratios": ratios})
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
        path.write_text(json.dumps(asdict(self)) + "\n", encoding="utf-8")

    @staticmethod
    def load(paths: Sequence[Path]) -> "Results":
        """Reads and merges files that `save` wrote."""
        runs = []
        for path in paths:
            try:
                stored = json.loads(path.read_text(encoding="utf-8"))
                outcomes = [_outcome_from(each) for each in stored["outcomes"]]
                runs.append(Results(**stored | {"outcomes": outcomes}))
            except (KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{path} was not written by bench/compare ({error})") from None
        latest = {each.case.name: each for run in runs for each in run.outcomes}
        return Results(
            "; ".join(dict.fromkeys(run.machine for run in runs)),
            min(run.repeats for run in runs),
            {name: version for run in runs for name, version in run.versions.items()},
            list(latest.values()),
        )

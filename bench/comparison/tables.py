"""Results as Markdown, padded so that a terminal shows them well too."""

from collections.abc import Sequence
from statistics import geometric_mean

from .model import GIB, MIB, PEERS, PLAIT, Ratio, size_name
from .results import Outcome, Results

PAGE_START = "<!-- The output of bench/report begins here. -->"
PAGE_END = "<!-- The output of bench/report ends here. -->"
UNITS = {"time": "µs", "memory": "MiB", "start-up": "seconds"}


def _figure(value: float) -> str:
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading. Short rows are filled up."""
    full = [[*row, *[""] * (len(rows[0]) - len(row))] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*full, strict=True)]
    full.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return "\n".join(
        f"| {' | '.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])} |"
        for row in full
    )


def _met_or_missed(met: bool) -> str:
    return "met" if met else "MISSED"


def _target(outcome: Outcome, ratio: Ratio) -> str:
    bounds = (("mean ≥", ratio.mean_at_least), ("≥", ratio.at_least), ("≤", ratio.at_most))
    text = ", ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
    return text and f"{text}: {_met_or_missed(outcome.meets(ratio))}"


def _without_targets(rows: list[list[str]]) -> list[list[str]]:
    return [row[: rows[0].index("target")] for row in rows]


def _ratio_table(outcome: Outcome, targets: bool) -> str:
    case = outcome.case
    summary = ["mean", "least"] if len(case.sizes) > 1 else []
    rows = [[UNITS[case.metric], *map(size_name, case.sizes), *summary, "target"]]
    rows += [[each.label, *map(_figure, outcome.medians(each.label))] for each in case.series]
    for ratio in case.ratios:
        if not targets and not ratio.under:
            continue  # The row would only repeat a series.
        values = outcome.ratios(ratio)
        if summary:
            values += [geometric_mean(values), min(values)]
        rows.append([ratio.label, *map(_figure, values), _target(outcome, ratio)])
    return _table(rows if targets else _without_targets(rows))


def cliffs(times: dict[int, float]) -> list[list[str]]:
    """A row for each kind of cliff, with its worst pair of sizes."""
    sizes = sorted(times)
    kinds = (
        ("a size over a larger one", 1.3, [(x, y) for x in sizes for y in sizes if x < y]),
        ("a size over the one before", 3, list(zip(sizes[1:], sizes, strict=False))),
        ("ten times the bytes", 13, [(GIB, 100 * MIB)] if {GIB, 100 * MIB} <= set(sizes) else []),
    )
    rows = []
    for words, bound, pairs in kinds:
        if pairs:
            worst, x, y = max((times[x] / times[y], x, y) for x, y in pairs)
            where = f"{size_name(x)} over {size_name(y)}"
            rows.append(
                [words, where, _figure(worst), f"≤ {bound}: {_met_or_missed(worst <= bound)}"]
            )
    return rows


def _sweep_tables(outcome: Outcome, every_size: bool, targets: bool) -> str:
    times = dict(zip(outcome.case.sizes, outcome.medians(PLAIT), strict=True))
    worst = [["time of", "worst at", "ratio", "target"], *cliffs(times)]
    text = _table(worst if targets else _without_targets(worst))
    if not every_size:
        return text
    rows = [[size_name(size), _figure(us), _figure(size / us / 1000)] for size, us in times.items()]
    return f"{_table([['size', 'µs', 'GB/s'], *rows])}\n\n{text}"


def _method(outcome: Outcome) -> str:
    count = outcome.sample_count()
    sample = "turn" if outcome.paired else "run"
    samples = f"Medians of {count} {sample}s" if count > 1 else f"One {sample}"
    return f"{samples}, on {outcome.machine}."


def section(outcome: Outcome, every_size: bool = False, targets: bool = True) -> str:
    """One case. A sweep lists its sizes only if asked to."""
    if outcome.skipped:
        body = f"Skipped: {outcome.skipped}."
    elif outcome.case.sweep:
        body = f"{_method(outcome)}\n\n{_sweep_tables(outcome, every_size, targets)}"
    else:
        body = f"{_method(outcome)}\n\n{_ratio_table(outcome, targets)}"
    return f"### {outcome.case.title}\n\n{body}\n"


def conditions(results: Results) -> str:
    """The machine and the libraries."""
    versions = "".join(f"; {version}" for version in dict.fromkeys(results.versions.values()))
    return f"Measured on {results.machine}{versions}."


def slower_sizes(results: Results) -> str:
    """Every size at which another library was faster."""
    rows = [
        [outcome.case.title, size_name(size), peer.label, _figure(times_as_fast)]
        for outcome in results.outcomes
        for peer in outcome.case.series
        if peer.library in PEERS and not outcome.skipped
        for size, times_as_fast in zip(
            outcome.case.sizes, outcome.ratios(Ratio("", PLAIT, peer.label)), strict=True
        )
        if times_as_fast > 1
    ]
    body = _table([["case", "size", "library", "times as fast"], *rows]) if rows else "Nowhere."
    return f"### Where another library is faster\n\n{body}"


def document(results: Results, targets: bool = True) -> str:
    """Every case. Without the targets, this is the form that docs/performance.md has."""
    sections = (section(outcome, targets=targets) for outcome in results.outcomes)
    return "\n".join([conditions(results), "", *sections, slower_sizes(results)])


def insert(page: str, report: str) -> str:
    """The page with the report in place of the one that it has."""
    before, _, rest = page.partition(PAGE_START)
    _, end, after = rest.partition(PAGE_END)
    if not end:
        raise ValueError(f"the page needs the line {PAGE_START} and then the line {PAGE_END}")
    return f"{before}{PAGE_START}\n\n{report}\n\n{PAGE_END}{after}"

"""The arithmetic of bench/compare, on figures that are small enough to work out by eye."""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from comparison import cases, tables
from comparison.model import GIB, MIB, Case, Ratio, Series
from comparison.results import Outcome, Results

RATIO = Ratio("speed", "Open MPI", mean_at_least=1.9, at_least=0.5)
CASE = Case("case", "Case", (8, 1024), (Series("plait"), Series("Open MPI", "Open MPI")), (RATIO,))
OUTCOME = Outcome(
    CASE,
    {
        "plait": {"plait": [[1, 10], [90, 12], [1, 3]]},
        "Open MPI": {"4": [[8, 7]], "5": [[9, 5]]},
    },
)


class Comparison(unittest.TestCase):
    def test_ratios_are_of_medians_and_take_the_faster_version_at_each_size(self):
        assert OUTCOME.ratios(RATIO) == [8, 0.5]

    def test_each_bound_can_be_missed(self):
        assert OUTCOME.meets(RATIO)
        for bound in ({"mean_at_least": 2.1}, {"at_least": 0.6}, {"at_most": 7}):
            assert not OUTCOME.meets(replace(RATIO, **bound))

    def test_the_report_shows_the_mean_the_least_and_where_a_peer_is_faster(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            Results("a machine", 3, {}, [OUTCOME]).save(path)
            words = " ".join(tables.document(Results.load([path])).split())
        assert "| speed | 8.00 | 0.50 | 2.00 | 0.50 | mean ≥ 1.9, ≥ 0.5: met |" in words
        assert "| Case | 1 KiB | Open MPI | 2.00 |" in words

    def test_the_report_can_leave_the_targets_out(self):
        sweep = replace(OUTCOME, case=replace(CASE, sweep=True))
        results = Results("a machine", 3, {}, [OUTCOME, sweep])
        words = " ".join(tables.document(results, targets=False).split())
        assert "| speed | 8.00 | 0.50 | 2.00 | 0.50 | ###" in words
        assert not any(word in words for word in ("target", "met", "MISSED"))

    def test_each_strided_view_is_judged_against_rewriting_the_same_view(self):
        (case,) = cases.named("strided")
        flags = {series.label: series.flags for series in case.series}
        assert [flags[ratio.over][1] for ratio in case.ratios] == ["64", "256", "1024"]
        for ratio in case.ratios:
            assert flags[ratio.under] == ("-C", "rewrite", *flags[ratio.over])
            assert ratio.at_most == 1.3

    def test_cliffs_are_found(self):
        rows = tables.cliffs({4: 1, 8: 4, 16: 3.5, 32: 2, 100 * MIB: 5, GIB: 6})
        assert [row[1:] for row in rows] == [
            ["8 B over 32 B", "2.00", "≤ 1.3: MISSED"],
            ["8 B over 4 B", "4.00", "≤ 3: MISSED"],
            ["1 GiB over 100 MiB", "1.20", "≤ 13: met"],
        ]

    def test_cases_are_picked_by_name_or_family(self):
        assert [case.name for case in cases.named(" Reduce ")] == ["reduce"]
        assert [case.name for case in cases.named("reduce-scatter")] == ["reduce_scatter"]
        assert [case.ranks for case in cases.named("crowded")] == [3, 4, 8]

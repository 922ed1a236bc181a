"""The arithmetic of bench/compare, on figures that are small enough to work out by eye."""

import json
import tempfile
import unittest
from dataclasses import asdict, replace
from pathlib import Path

from comparison import cases, plot, tables
from comparison.model import GIB, MIB, Case, Ratio, Series
from comparison.results import Outcome, Results

# What bench/compare and bench/report wrote at commit cdc567a, in a run too brief to mean anything.
VERSION_1 = Path(__file__).with_name("version_1")

RATIO = Ratio("speed", "Open MPI", mean_at_least=1.9, at_least=0.5)
CASE = Case("case", "Case", (8, 1024), (Series("plait"), Series("Open MPI", "Open MPI")), (RATIO,))
OUTCOME = Outcome(
    CASE,
    {
        "plait": {"plait": [[1, 10], [90, 12], [1, 3]]},
        "Open MPI": {"4": [[8, 7]], "5": [[9, 5]]},
    },
)

# The machine is ten times slower in the later turns, and changes speed within the second.
PAIRED = Outcome(
    CASE,
    {
        "plait": {"4": [[1, 1], [10, 10], [10, 10]], "5": [[2, 1], [2, 1], [2, 1]]},
        "Open MPI": {"4": [[2, 2], [2, 2], [20, 20]], "5": [[3, 3], [3, 3], [3, 3]]},
    },
    paired=True,
)


def leaves(value, path=()):
    """Each number, text and null of some JSON, with the keys that lead to it."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def rows_with_figures(report):
    rows = (line for line in report.splitlines() if line.startswith("|"))
    return [row.split() for row in rows if any(map(str.isdigit, row))]


class Comparison(unittest.TestCase):
    def test_ratios_are_of_medians_and_take_the_faster_version_at_each_size(self):
        assert OUTCOME.ratios(RATIO) == [8, 0.5]

    def test_paired_ratios_are_medians_of_turns_in_the_version_that_did_best_against_plait(self):
        assert PAIRED.ratios(RATIO) == [1.5, 2]
        assert PAIRED.medians("plait") == [2, 10]
        assert PAIRED.medians("Open MPI") == [3, 2]

    def test_gloo_is_compared_with_plait_in_the_only_processes_that_had_it(self):
        outcome = replace(PAIRED, samples=PAIRED.samples | {"gloo": {"4": [[40, 20]] * 3}})
        assert outcome.ratios(Ratio("", "gloo", "plait")) == [4, 2]
        assert outcome.ratios(Ratio("", "plait", "gloo")) == [0.25, 0.5]

    def test_a_saved_run_stays_paired_and_names_its_processor(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            Results("a Zen 4", 1, {}, [PAIRED]).save(path)
            results = Results.load([path])
        words = " ".join(tables.document(results).split())
        assert words.startswith("Measured on a Zen 4. ### Case Medians of 3 turns, on a Zen 4.")
        assert "| speed | 1.50 | 2.00 | 1.73 | 1.50 |" in words
        assert words.endswith("Nowhere.")
        assert "a Zen 4" in plot.draw(results)

    def test_a_file_of_version_1_loses_no_field(self):
        stored = json.loads((VERSION_1 / "results.json").read_text())
        loaded = json.loads(json.dumps(asdict(Results.load([VERSION_1 / "results.json"]))))
        assert dict(leaves(stored)).items() <= dict(leaves(loaded)).items()

    def test_a_file_of_version_1_gives_the_same_figures(self):
        results = Results.load([VERSION_1 / "results.json"])
        expected = rows_with_figures((VERSION_1 / "report.txt").read_text(encoding="utf-8"))
        assert len(expected) > 40
        assert rows_with_figures(tables.document(results)) == expected
        assert "2 ranks, shared memory, against Open MPI" in plot.draw(results)

    def test_merged_files_keep_the_processor_of_each_case(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            Results("a Xeon", 1, {}, [PAIRED]).save(path)
            Results.load([VERSION_1 / "results.json", path]).save(path)
            first, *_, last = map(tables.section, Results.load([path]).outcomes)
        assert "Medians of 2 runs, on 2 cores of AMD EPYC (family 25, model 17).\n" in first
        assert "Medians of 3 turns, on a Xeon.\n" in last

    def test_a_file_that_cannot_be_read_is_refused_with_the_cause(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            for text, cause in (
                ('{"version": 3}', "has version 3; this reads up to version 2"),
                ('{"version": 2}', "not written by bench/compare"),
                ("[1]", "not written by bench/compare"),
                ("", "not written by bench/compare"),
            ):
                path.write_text(text)
                with self.assertRaisesRegex(ValueError, cause):  # noqa: PT027 (no pytest here)
                    Results.load([path])

    def test_a_page_keeps_what_is_outside_its_marks(self):
        start, end = tables.PAGE_START, tables.PAGE_END
        assert tables.insert(f"a{start}old{end}b", "new") == f"a{start}\n\nnew\n\n{end}b"
        for page in ("", start, end, end + start):
            with self.assertRaisesRegex(ValueError, "the page needs"):  # noqa: PT027
                tables.insert(page, "new")

    def test_the_plot_draws_only_the_longer_of_two_cases_that_differ_in_their_sizes(self):
        outcomes = []
        for case in (*cases.named("allreduce"), *cases.named("allreduce-25m-shm")):
            samples = {series.label: {"4": [[1] * len(case.sizes)]} for series in case.series}
            outcomes.append(Outcome(case, samples, paired=True))
        drawing = plot.draw(Results("a machine", 1, {}, outcomes))
        assert drawing.count("against Open MPI") == 1
        assert "128 MiB" in drawing

    def test_only_allreduce_in_shared_memory_has_another_target_on_intel(self):
        names = ("pingpong", "exchange", "allreduce-25m")

        def means(machine):
            chosen = (
                cases.for_processor(case, machine) for name in names for case in cases.named(name)
            )
            return [case.ratios[0].mean_at_least for case in chosen]

        assert means("2 cores of AMD EPYC") == [1.5, 1.05, 1.2, 1.05, 2.2, 1.3]
        assert means("2 cores of Intel(R) Xeon(R)") == [1.5, 1.05, 1.2, 1.05, 1.6, 1.3]

    def test_another_build_makes_the_same_calls_as_plait(self):
        case = cases.against_other_build(*cases.named("shared-limit"))
        assert [(series.library, series.flags) for series in case.series] == [
            ("plait", ("--shared",)),
            ("the other build", ("--shared",)),
        ]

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

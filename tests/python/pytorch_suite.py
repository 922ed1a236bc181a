"""Runs PyTorch's own distributed_test suite on 3 ranks.

With no arguments it runs every case on plait, and then on gloo those that did not pass. It fails if
one passes only on gloo. Ranks are forked from this process, which spares each the import of
PyTorch; the cases are as PyTorch ships them.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import time
import unittest


class AlsoGloo(str):
    """A backend's name that takes gloo's branch in the cases that go by the name."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return other in (str(self), "gloo")

    def __ne__(self, other):
        return not self == other


def load_cases(backend, folder):
    """Gives gloo's choice of cases, with the backend put in its place."""
    for name in ("barrier", "test_dir"):
        os.mkdir(f"{folder}/{name}")
    os.environ.update(BACKEND="gloo", WORLD_SIZE="3", TEMP_DIR=folder, OMP_NUM_THREADS="1")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    import torch._dynamo  # noqa: F401 (DDP and the optimisers import it, which is slow)
    from torch.testing._internal.distributed import distributed_test as suite

    from plait.torch import _loader

    _loader.load()  # the cases have time limits of their own, which compiling could exceed

    # The import has decided what to skip by the name. The cases read it again when they run.
    suite.BACKEND = AlsoGloo(backend)
    os.environ["BACKEND"] = backend

    class Cases(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
        def setUp(self):
            super().setUp()
            self._start_processes(multiprocessing.get_context("fork").Process)

    Cases.setUpClass()
    return {name: Cases(name) for name in unittest.TestLoader().getTestCaseNames(Cases)}


def run_case(case):
    result = unittest.TestResult()
    case.run(result)
    for _, trace in result.errors + result.failures:
        print(trace, file=sys.stderr)
    if not result.wasSuccessful():
        return "failed"
    return "skipped" if result.skipped else "passed"


def run_backend(backend, is_wanted):
    outcomes = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, case in load_cases(backend, folder).items():
            if is_wanted(name):
                start = time.monotonic()
                outcomes[name] = run_case(case)
                if outcomes[name] != "skipped":
                    seconds = time.monotonic() - start
                    print(f"{backend} {name} {outcomes[name]} in {seconds:.1f} s", flush=True)
    counts = [list(outcomes.values()).count(each) for each in ("passed", "failed", "skipped")]
    print("{}: {} passed, {} failed, {} skipped".format(backend, *counts), flush=True)
    return outcomes


def passed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome == "passed"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument(
        "--at-least", type=int, metavar="N", help="leave gloo out, and require N cases to pass"
    )
    options = parser.parse_args()
    on_plait = run_backend("plait", re.compile(options.pattern).search)
    if options.at_least is None:
        others = on_plait.keys() - passed(on_plait)
        if missing := passed(run_backend("gloo", others.__contains__)):
            sys.exit(f"These pass only on gloo: {' '.join(sorted(missing))}")
    elif "failed" in on_plait.values():
        sys.exit("Cases failed on plait")
    if len(passed(on_plait)) < (options.at_least or 1):
        sys.exit("Too few cases ran")


if __name__ == "__main__":
    main()

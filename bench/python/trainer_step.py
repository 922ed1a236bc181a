"""Times the steps in which Transformers' Trainer fine-tunes distilgpt2, on gloo and on plait.

It runs one program under torchrun, in turn without and with PLAIT_REPLACE_GLOO=1. It prints the
table of the page on performance, and fails if the losses differ.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import duration, figure

PROGRAM = Path(__file__).with_name("trainer_finetune.py")
WARM_UP_STEPS = 2
VARIABLE = {"gloo": "0", "plait": "1"}


def finetune(backend: str, steps: int, tokens: int) -> dict[str, list[float]]:
    """The loss and the seconds of each step."""
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--standalone", "--local-addr=127.0.0.1"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*torchrun, *local, str(PROGRAM), folder, str(steps), str(tokens)],
            env={**os.environ, "PLAIT_REPLACE_GLOO": VARIABLE[backend], "OMP_NUM_THREADS": "1"},
            stdout=sys.stderr,
            check=True,
        )
        run = json.loads(Path(folder, "steps.json").read_text())
    if run.pop("has_gloo_threads") != (backend == "gloo"):
        sys.exit(f"the run that was meant for {backend} used another backend")
    return dict(run)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2, help="for each backend")
    parser.add_argument("--steps", type=int, default=12, help="that are timed in each run")
    parser.add_argument("--tokens", type=int, default=64, help="for each rank in each step")
    options = parser.parse_args()
    if min(options.runs, options.steps, options.tokens - 1) < 1:
        parser.error("it takes at least one run, one step and two tokens")

    seconds: dict[str, list[float]] = {name: [] for name in VARIABLE}
    losses: dict[str, list[float]] = {}
    for _ in range(options.runs):
        for name in VARIABLE:
            run = finetune(name, WARM_UP_STEPS + options.steps, options.tokens)
            seconds[name] += run["seconds"][WARM_UP_STEPS:]
            losses[name] = run["losses"]
            if losses[name] != losses["gloo"]:
                sys.exit(f"the losses differ: {losses}")

    print("| | median step | fastest | slowest | speed against gloo | first loss | last loss |")
    print("| --- |" + " ---: |" * 6)
    for name, steps in seconds.items():
        times = [duration(pick(steps)) for pick in (median, min, max)]
        speed = figure(median(seconds["gloo"]) / median(steps))
        ends = [f"{losses[name][index]:.6f}" for index in (0, -1)]
        print(f"| {' | '.join([name, *times, speed, *ends])} |")


if __name__ == "__main__":
    main()

"""Starts real processes of JAX, each with a deadline."""

import os
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import pytest

HERE = Path(__file__).parent
DEADLINE = 240
only_with_all = pytest.mark.skipif(
    not os.environ.get("PLAIT_TEST_ALL"), reason="runs with tests/suites/frameworks.sh jax-all"
)


class Ended(NamedTuple):
    status: int
    output: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def script(folder, *parts):
    path = folder / "script.py"
    path.write_text("".join(map(textwrap.dedent, parts)))
    return path


def run_all(command, environments, deadline=DEADLINE):
    """Runs the command once in each environment, at the same time."""
    common = {**os.environ, "JAX_PLATFORMS": "cpu", "PYTHONPATH": str(HERE)}
    end, started = time.monotonic() + deadline, []
    try:
        for variables in environments:
            log = tempfile.TemporaryFile("w+")  # noqa: SIM115
            environment = common | {name: str(value) for name, value in variables.items()}
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            started.append((process, log))
        for process, _ in started:
            process.wait(max(end - time.monotonic(), 0))
    finally:
        ended = []
        for process, log in started:
            process.terminate()  # a launcher then ends its ranks
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
            with log:
                log.seek(0)
                ended.append(Ended(process.wait(), log.read()))
            print(ended[-1].output)
    return ended


def run(*command, **variables):
    return run_all(command, [variables])[0]


def by_hand(size, *arguments, deadline=DEADLINE, **variables):
    """With torchrun's variables, and no launcher that would end the others when a rank fails."""
    job = {"WORLD_SIZE": size, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), **variables}
    ranks = [{**job, "RANK": rank} for rank in range(size)]
    return run_all([sys.executable, *arguments], ranks, deadline)


def succeeded(*ended):
    return all(each.status == 0 for each in ended)

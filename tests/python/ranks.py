"""Runs a test's body on real, forked ranks, or a script under a real launcher."""

import faulthandler
import functools
import inspect
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
import traceback
from datetime import timedelta

import plait

DEADLINE = 120
FORK = multiprocessing.get_context("fork")


def run_ranks(size, body, exit_codes=None):
    """Calls body(rank, folder) on each rank. The folder is the same for all."""

    def main(rank, folder):
        faulthandler.dump_traceback_later(DEADLINE - 1, file=sys.__stderr__)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        try:
            body(rank, folder)
        except BaseException:
            print(f"rank {rank}: {traceback.format_exc()}", file=sys.stderr)
            sys.exit(1)

    with tempfile.TemporaryDirectory() as folder:
        ranks = [FORK.Process(target=main, args=(rank, folder)) for rank in range(size)]
        for rank in ranks:
            rank.start()
        deadline = time.monotonic() + DEADLINE
        for rank in ranks:
            rank.join(max(deadline - time.monotonic(), 0))
            rank.kill()
            rank.join()
    assert [rank.exitcode for rank in ranks] == (exit_codes or [0] * size)


def _supplying_first_argument(run):
    def decorate(test):
        @functools.wraps(test)
        def wrapper(**fixtures):
            run(functools.partial(test, **fixtures))

        parameters = list(inspect.signature(test).parameters.values())
        wrapper.__signature__ = inspect.Signature(parameters[1:])
        return wrapper

    return decorate


def on_communicator(size, exit_codes=None, **settings):
    """The test's first argument is a plait.Communicator."""
    settings.setdefault("timeout", 30)

    def body(test, rank, folder):
        store = f"file://{folder}"
        with plait.Communicator(rank=rank, size=size, store=store, **settings) as comm:
            test(comm)

    return _supplying_first_argument(
        lambda test: run_ranks(size, functools.partial(body, test), exit_codes)
    )


def _run_pytorchs_ranks(size, body, exit_codes):
    """Imports here what every rank would otherwise import anew, for seconds."""
    import torch
    import torch._dynamo  # DDP and assert_close need it

    from plait.torch import _loader

    def prepared(rank, folder):
        torch.set_num_threads(1)
        torch.manual_seed(0)
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        body(rank, folder)

    _loader.load()
    run_ranks(size, prepared, exit_codes)


def on_process_group(size, backend="plait", exit_codes=None):
    """The test's first argument is its rank in torch.distributed's default group."""
    import torch.distributed as dist

    def body(test, rank, folder):
        dist.init_process_group(
            backend, f"file://{folder}/store", timedelta(seconds=60), world_size=size, rank=rank
        )
        test(rank)
        if dist.is_initialized():
            dist.destroy_process_group()

    return _supplying_first_argument(
        lambda test: _run_pytorchs_ranks(size, functools.partial(body, test), exit_codes)
    )


def on_launched_ranks(size, exit_codes=None):
    """The test's first argument is its rank, in the environment that `env://` reads.

    The test starts and ends the default group itself.
    """

    def body(test, port, rank, _folder):
        os.environ.update(
            MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), RANK=str(rank), WORLD_SIZE=str(size)
        )
        test(rank)

    return _supplying_first_argument(
        lambda test: _run_pytorchs_ranks(
            size, functools.partial(body, test, free_port()), exit_codes
        )
    )


def in_forked_child(body):
    child = FORK.Process(target=body)
    child.start()
    child.join(DEADLINE)
    assert child.exitcode == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_script(folder, source, *launcher, check=True):
    """Runs the source as a file, with Python after the launcher's words. Tools are the wheel's."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source))
    return run_command(*launcher, sys.executable, script, check=check)


def run_command(*words, check=True):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "OMP_NUM_THREADS": "1"}
    result = subprocess.run(
        list(map(str, words)), env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result

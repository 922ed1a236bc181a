"""A process that dies, fails or leaves. The deadline is shorter than any of JAX's timeouts."""

import signal

import pytest
from processes import by_hand, only_with_all, script, succeeded
from test_against_gloo import TAKES_COMPILER_PASSES

START = """
    import os, signal, sys, time
    import jax, plait
    from meshes import *
    jax.distributed.initialize()
    rank, size = jax.process_index(), jax.process_count()
    def shift(x):
        return jax.lax.ppermute(x, "x", [(i, (i + 1) % size) for i in range(size)])
    def all_to_all(x):
        return jax.lax.all_to_all(x.repeat(size * 100_000), "x", 0, 0, tiled=True)
    def in_background(x):  # XLA runs a cheap program on the caller's thread
        return psum(x + 0 * jax.numpy.sin(x * np.arange(9999)).sum())
    def all_gather(x):
        return jax.lax.all_gather(x, "x")
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


def run_job(folder, size, source, **variables):
    return by_hand(
        size, script(folder, START, source), deadline=80, PLAIT_REPLACE_JAX=1, **variables
    )


def in_all(*values):
    return pytest.param(*values, marks=only_with_all)


@pytest.mark.parametrize(
    ("size", "collective"),
    [(2, "psum"), in_all(4, "psum"), in_all(3, "shift"), in_all(3, "all_to_all")],
)
def test_a_killed_process_fails_the_others_collectives(tmp_path, size, collective):
    source = f"""
        first(start_on_line({collective}))
        if rank == 1:
            time.sleep(0.3)
            {KILL}
        try:
            for _ in range(2):
                first(start_on_line({collective}))
        except jax.errors.JaxRuntimeError as error:
            print("caught:", error, flush=True)
        # A group that does not exist yet must not wait for it either.
        first(start_on_line(psum, jax.devices()[::-1]))
    """
    ended = run_job(tmp_path, size, source)
    assert ended.pop(1).status == -signal.SIGKILL
    for status, output in ended:
        assert "caught:" in output
        assert "MPI error: plait, with ranks in the processes 0, 1" in output
        assert "PeerLostError: JAX's job has lost a process" in output
        assert "rank 1" in output
        assert status == 1


@only_with_all
def test_a_killed_coordinator_ends_the_others(tmp_path):
    source = f"""
        first(start_on_line(psum))
        if rank == 0:
            {KILL}
        first(start_on_line(psum))
    """
    assert all(each.status != 0 for each in run_job(tmp_path, 3, source))


@only_with_all
def test_a_process_that_is_killed_while_the_others_are_ending(tmp_path):
    source = f"""
        first(start_on_line(psum))
        if rank == 1:
            time.sleep(2)
            {KILL}
    """
    assert [each.status for each in run_job(tmp_path, 2, source)] == [0, -signal.SIGKILL]


@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit(3)",
        in_all("raise KeyError"),
        in_all("start_on_line(in_background); signal.raise_signal(signal.SIGINT)"),
        in_all("jax.distributed.shutdown(); sys.exit(3)"),
    ],
)
def test_a_process_that_ends_early_fails_the_others_collectives(tmp_path, ending):
    source = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        first(start_on_line(psum))
        if rank == 0:
            {ending}
        try:
            first(start_on_line(psum, jax.devices()[::-1]))
        except plait.PeerLostError as error:
            print(error, flush=True)
        for _ in range(2):
            first(start_on_line(psum))
    """
    early, other = run_job(tmp_path, 2, source)
    assert early.status != 0
    assert "JAX's process 0 has ended without running this program" in other.output
    assert "JaxRuntimeError: UNKNOWN: MPI error: plait" in other.output
    assert other.status == 1


@pytest.mark.parametrize("devices", [1, in_all(2)])
def test_a_process_ends_only_after_the_programs_that_it_has_dispatched(tmp_path, devices):
    source = """
        first(start_on_line(psum))
        if rank == 0:
            assert not start_on_line(in_background).is_ready()
        else:
            time.sleep(1.5)
            count = jax.device_count()
            assert first(start_on_line(in_background)) == count * (count + 1) / 2
    """
    ended = run_job(tmp_path, 2, source, JAX_NUM_CPU_DEVICES=devices)
    assert ended == [(0, "")] * 2


@only_with_all
def test_the_failure_of_a_result_that_is_never_read_is_printed(tmp_path):
    source = """
        first(start_on_line(psum))
        start_on_line(lambda x: psum(jax.numpy.sin(in_background(x) * np.arange(9999 + rank))))
    """
    for _, output in run_job(tmp_path, 2, source):
        assert output.startswith("plait: JAX's collectives had failed")
        assert "9999" in output
        assert "10000" in output


@only_with_all
def test_a_stuck_process_is_named_at_the_timeout(tmp_path):
    source = """
        first(start_on_line(psum))
        if rank == 1:
            time.sleep(12)
        else:
            first(start_on_line(psum))
    """
    waiting, _ = run_job(tmp_path, 2, source, PLAIT_TIMEOUT=8)
    assert "JaxRuntimeError" in waiting.output
    assert "rank 1" in waiting.output


@only_with_all
def test_what_xla_cannot_pass_is_refused_and_the_job_goes_on(tmp_path):
    source = """
        for function in [
            lambda x: all_gather(x.astype("int8").repeat(2**30)),
            lambda x: shift(x.repeat(2**29)),
            lambda x: psum(x.astype("float16")),
        ]:
            try:
                start_on_line(function)
            except plait.UnsupportedError as error:
                print(error)
        assert first(start_on_line(psum)) == 3
    """
    ended = run_job(tmp_path, 2, source)
    assert succeeded(*ended)
    for _, output in ended:
        assert "all-gather gives an array of 2,147,483,648 elements" in output
        assert "collective-permute gives an array of 2,147,483,648 bytes" in output
        assert ("cannot run all-reduce on float16" in output) != TAKES_COMPILER_PASSES

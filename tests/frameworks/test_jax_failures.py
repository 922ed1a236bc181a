"""How plait.jax refuses, fails, recovers and closes."""

import os
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError

import plait
import plait.jax as pj


def dispatch(comm, x):
    """An allreduce that follows enough work for JAX to run it in the background."""

    @jax.jit
    def program(work):
        return pj.allreduce(comm, x + 0 * (work @ work)[0, 0])

    return program(np.ones((300, 300), np.float32))


REFUSALS = {
    "no reduction 'mean'": lambda comm: pj.allreduce(comm, 1.0, op="mean"),
    "built-in one": lambda comm: pj.allreduce(comm, 1.0, op=max),
    "band has no meaning for float": lambda comm: pj.allreduce(comm, [1, 1.0], op="band"),
    "root is 3": lambda comm: pj.broadcast(comm, 1.0, 3),
    "static argument": lambda comm: jax.jit(lambda root: pj.broadcast(comm, 1.0, root))(0),
    "first axis of 3": lambda comm: pj.alltoall(comm, jnp.ones(6)),
    "max has no gradient": lambda comm: jax.grad(lambda x: pj.reduce(comm, x, op="max"))(1.0),
    "does not know the dtype key": lambda comm: pj.broadcast(comm, jax.random.key(0)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause_and_the_next_call_works(comm, message):
    with pytest.raises(plait.Error, match=message):
        REFUSALS[message](comm)
    assert pj.allreduce(comm, 1) == 3


def test_a_call_refused_on_one_rank_is_not_matched_with_its_next(comm):
    if comm.rank == 0:
        with pytest.raises(plait.ArgumentError):
            pj.allreduce(comm, 1.0, op="mean")
    with pytest.raises(JaxRuntimeError, match="disagree"):
        pj.allreduce(comm, 1.0).block_until_ready()


def test_a_mismatch_raises_and_closing_frees_the_other_communicators(world, comm):
    assert pj.allreduce(world, 1) == 3
    try:
        dispatch(comm, jnp.ones(comm.rank + 1)).block_until_ready()
        pytest.fail("the mismatch went unnoticed")
    except JaxRuntimeError as error:
        message = str(error)
        comm.close()
    assert "the ranks disagree" in message
    jax.effects_barrier()
    assert pj.allreduce(world, 1) == 3


def test_closing_warns_of_a_failure_whose_result_nobody_read(comm):
    dispatch(comm, jnp.ones(comm.rank + 1))
    with pytest.warns(RuntimeWarning, match="the ranks disagree"):
        comm.close()


def test_closing_lets_dispatched_programs_finish(comm):
    time.sleep(0.3 * comm.rank)
    result = dispatch(comm, 1.0)
    comm.close()
    assert result == 3


def test_an_exception_ends_a_program_that_waits_for_other_ranks(world, comm):
    def give_up():
        with comm:
            results.append(dispatch(comm, 1.0))
            time.sleep(0.5)
            raise KeyboardInterrupt

    results = []
    if comm.rank == 0:
        with pytest.raises(KeyboardInterrupt):
            give_up()
        with pytest.raises(JaxRuntimeError, match=r"aborted|closed"):
            results[0].block_until_ready()
    world.barrier()


def test_a_program_that_outlives_its_communicator_raises(world, comm):
    program = jax.jit(lambda x: pj.allreduce(comm, x))
    assert program(1) == 3
    comm.close()
    with world.split(0) as successor:
        assert pj.allreduce(successor, 1) == 3
        with pytest.raises(JaxRuntimeError, match="closed"):
            program(1).block_until_ready()
    with pytest.raises(plait.ArgumentError, match="closed"):
        pj.allreduce(comm, 1)


def test_a_missing_compiler_is_named(world):
    if world.rank == 0:
        source = "import plait.jax; plait.jax.allreduce(plait.Communicator(rank=0, size=1), 1)"
        environment = {**os.environ, "CC": "no-such-compiler"}
        run = subprocess.run([sys.executable, "-c", source], env=environment, capture_output=True)
        assert b"needs a C compiler" in run.stderr
        assert b"no-such-compiler" in run.stderr
    world.barrier()


def test_survivors_of_a_death_shrink_and_go_on(comm):
    """It must be last, as a rank exits. Its status is 0, so plait-run lets the others run."""
    assert pj.allreduce(comm, 1) == 3
    comm.barrier()
    if comm.rank == 2:
        time.sleep(0.5)
        os._exit(0)
    with pytest.raises(JaxRuntimeError, match="rank 2"):
        dispatch(comm, 1.0).block_until_ready()
    assert comm.failed_ranks == [2]
    with comm.shrink() as survivors:
        assert pj.allreduce(survivors, 1) == 2

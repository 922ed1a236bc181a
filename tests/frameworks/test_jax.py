"""What plait.jax computes: values, dtypes, order and derivatives."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait.jax as pj

jax.config.update("jax_enable_x64", True)

PJRT_DTYPES = [
    "bool",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "float4_e2m1fn"),
    *(f"float8_{form}" for form in ("e5m2", "e5m2fnuz", "e4m3", "e4m3fn", "e4m3fnuz")),
    *(f"float8_{form}" for form in ("e4m3b11fnuz", "e3m4", "e8m0fnu")),
]

# Each call, and the same as a function of all ranks' operands, stacked, to all ranks' results.
CALLS = {
    "allreduce": (pj.allreduce, lambda x: jnp.stack([x.sum(0)] * 3)),
    "reduce": (
        functools.partial(pj.reduce, root=1),
        lambda x: jnp.zeros_like(x).at[1].set(x.sum(0)),
    ),
    "reduce_scatter": (pj.reduce_scatter, lambda x: x.sum(0)),
    "broadcast": (functools.partial(pj.broadcast, root=2), lambda x: jnp.stack([x[2]] * 3)),
    "allgather": (pj.allgather, lambda x: jnp.stack([x] * 3)),
    "alltoall": (pj.alltoall, lambda x: x.swapaxes(0, 1)),
}
for name in ("allreduce", "reduce", "reduce_scatter"):
    call, whole = CALLS[name]
    CALLS[f"{name}_avg"] = (functools.partial(call, op="avg"), lambda x, f=whole: f(x) / 3)

each_call = pytest.mark.parametrize(("call", "whole"), CALLS.values(), ids=CALLS)


def operands(*shape):
    return np.random.default_rng(1).normal(size=(3, *shape))


@pytest.mark.parametrize("name", PJRT_DTYPES)
def test_every_collective_takes_every_dtype(world, name):
    dtype = jnp.dtype(name)
    # Blocks of five elements end inside a byte, where elements are smaller than one.
    numbers = np.random.default_rng(2).integers(name == "float8_e8m0fnu", 4, (3, 3, 5))
    everyone = (numbers + 1j * numbers[::-1] if dtype.kind == "c" else numbers).astype(dtype)
    wide = np.int64 if "int" in name else np.complex128 if dtype.kind == "c" else np.float32
    total = everyone.astype(wide).sum(0).astype(dtype)

    @jax.jit
    def program(x):
        return [call(world, x) for call, _ in list(CALLS.values())[:6]]

    rank = world.rank
    at_root = total if rank == 1 else np.zeros(total.shape, dtype)
    expected = [total, at_root, total[rank], everyone[2], everyone, everyone[:, rank]]
    for got, wanted in zip(program(everyone[rank]), expected, strict=True):
        assert (got.dtype, got.shape) == (dtype, wanted.shape)
        assert_array_equal(np.asarray(got).astype(wide), wanted.astype(wide))


def test_each_reduction_is_numpys(world):
    everyone = np.random.default_rng(3).integers(-99, 99, (3, 7))
    functions = {"prod": np.multiply, "min": np.minimum, " Max": np.maximum}
    functions |= {"band": np.bitwise_and, "bor": np.bitwise_or, "bxor": np.bitwise_xor}
    for op, function in functions.items():
        got = pj.allreduce(world, everyone[world.rank], op=op)
        assert_array_equal(got, function.reduce(everyone))


@each_call
def test_a_call_outside_jit_leaves_its_operand_alone(world, call, whole):
    everyone = operands(3, 2)
    x = jnp.array(everyone[world.rank])
    assert_allclose(call(world, x), whole(everyone)[world.rank])
    assert_array_equal(x, everyone[world.rank])


def test_a_pytree_may_hold_scalars_and_empty_and_large_arrays(world):
    large = np.arange(1 << 20, dtype=np.float32)
    tree = {"scalar": world.rank, "arrays": (jnp.zeros((0, 2)), large), "absent": None}
    with jax.disable_jit():
        got = pj.allreduce(world, tree)
    assert (got["scalar"], got["arrays"][0].shape, got["absent"]) == (3, (0, 2), None)
    assert_array_equal(got["arrays"][1], 3 * large)


def test_elements_are_matched_whatever_layout_xla_prefers(world):
    x = np.arange(12.0).reshape(3, 4)
    if world.rank == 0:
        got = jax.jit(lambda x: pj.allreduce(world, x.T).T)(x.T.copy()).T
    else:
        got = pj.allreduce(world, x)
    assert_array_equal(got, 3 * x)


def test_calls_keep_program_order_though_operands_are_late_and_results_unused(world, comm):
    """Lengths differ, so another order is a mismatch, or across the communicators a timeout."""

    @jax.jit
    def program(slow):
        for _ in range(4):
            slow = jnp.tanh(slow @ slow)
        results = []
        for i in range(12):
            late = 0 * slow[0, 0] if i % 3 == world.rank else 0
            results.append(pj.allreduce((world, comm)[i % 2], jnp.full(i + 1, 1.0) + late)[0])
        return results[world.rank :: 4]

    before = world.counters.calls + comm.counters.calls
    results = [program(jnp.ones((200, 200))) for _ in range(5)]
    jax.effects_barrier()
    assert_array_equal(results, np.full((5, 3), 3))
    assert world.counters.calls + comm.counters.calls == before + 60


def test_calls_work_in_loops_and_branches(world):
    @jax.jit
    def program(x):
        x, _ = jax.lax.scan(lambda x, _: (pj.allreduce(world, x), None), x, length=2)
        x = jax.lax.while_loop(lambda x: x < 200, lambda x: pj.allreduce(world, x), x)
        return jax.lax.cond(x > 0, lambda x: pj.allreduce(world, x), lambda x: x, x)

    assert program(float(world.rank)) == 729


@each_call
def test_the_gradient_is_that_of_the_sum_of_all_ranks_losses(world, call, whole):
    everyone = operands(3, 2)
    scale = np.array([1.0, 2.0, 3.0])

    def total_loss(x):
        return jnp.sin(whole(x).T * scale).sum()

    def loss(x):
        return jnp.sin(call(world, x) * scale[world.rank]).sum()

    got = jax.jit(jax.grad(loss))(everyone[world.rank])
    assert_allclose(got, jax.jit(jax.grad(total_loss))(everyone)[world.rank], atol=1e-12)


def in_a_loop(function):
    return lambda x: jax.lax.map(function, jnp.reshape(x, 1))[0]


@pytest.mark.parametrize("outer", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("inner", [lambda f: f, jax.jit, in_a_loop], ids=["", "jit", "scan"])
def test_a_rank_that_ignores_the_result_still_gets_its_gradient(world, outer, inner):
    @inner
    def loss(x):
        total = pj.reduce(world, x)
        return total**2 if world.rank == 0 else 0.0

    assert outer(jax.grad(loss))(float(world.rank)) == 6


def test_a_checkpointed_function_has_its_gradient(world):
    @jax.checkpoint
    def loss(x):
        return jnp.where(world.rank == 0, pj.reduce(world, x) ** 2, 0)

    assert jax.jit(jax.grad(loss))(float(world.rank)) == 6


def test_forward_and_second_derivatives(world):
    def cube(x):
        return pj.allreduce(world, x) ** 3

    assert jax.jvp(cube, (1.0,), (float(world.rank),)) == (27, 81)
    assert jax.grad(jax.grad(cube))(1.0) == 162


@each_call
def test_vmap_makes_one_call_for_the_batch(comm, call, whole):
    everyone = operands(3, 2, 4)
    before = comm.counters.calls
    got = jax.jit(jax.vmap(lambda x: call(comm, x), 2, -1))(everyone[comm.rank])
    assert_allclose(got, whole(everyone)[comm.rank])
    assert comm.counters.calls == before + 1

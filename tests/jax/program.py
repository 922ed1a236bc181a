"""An ordinary JAX program, which saves its results: python program.py FOLDER DTYPE...

Under plait-run --replace-jax it runs on plait, and otherwise on gloo.
"""

import os
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from meshes import calls_of_plait, distribute, on_each_device

results = {}


def start_on_gloo():
    """JAX alone would listen on the host's other addresses."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax

    address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    size, rank = int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    jax.distributed.initialize(address, size, rank, coordinator_bind_address=address)
    gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, hostname="127.0.0.1")
    xla_bridge.register_backend_factory("cpu", lambda: xla_bridge.make_cpu_client(gloo))


def keep(name, tree):
    for path, array in jax.tree.leaves_with_path(tree):
        for shard in array.addressable_shards:
            data = np.asarray(shard.data)
            is_narrow = data.dtype.kind == "V"  # which NumPy cannot save
            key = f"{name}{jax.tree_util.keystr(path)} on {shard.device.id}"
            results[key] = data.astype(np.float32) if is_narrow else data


def collectives(name, mesh, axis, dtype, width=3):
    """Except in float32, the values are such that every sum is exact."""
    dtype, random = jnp.dtype(dtype), np.random.default_rng(0)
    size = int(np.prod([mesh.shape[each] for each in np.atleast_1d(axis)]))
    shape = (mesh.size * size, width)
    values = random.normal(size=shape) if dtype == np.float32 else random.integers(0, 3, shape)
    if dtype.kind == "c":
        values = values + 1j * random.integers(0, 3, shape)

    def body(x):
        made = {
            "all_gather": lax.all_gather(x, axis, axis=1),
            "all_to_all": lax.all_to_all(x, axis, 0, 0, tiled=True),
        }
        if isinstance(axis, str):
            made["ring"] = lax.ppermute(x, axis, [(i, (i + 1) % size) for i in range(size)])
            made["one pair"] = lax.ppermute(x, axis, [(size - 1, 0)])
        if dtype.kind != "c":
            made |= {"pmax": lax.pmax(x, axis), "pmin": lax.pmin(x, axis)}
        if dtype.kind != "b":
            made |= {
                "psum": lax.psum((x, x[:, :1]), axis),
                "pmean": lax.pmean(x, axis),
                "psum_scatter": lax.psum_scatter(x, axis, tiled=True),
            }
        return made

    operand = distribute(values.astype(dtype), mesh, mesh.axis_names)
    keep(f"{name} {dtype}", on_each_device(body, mesh)(operand))


def train(mesh, dtype):
    """XLA chooses the collectives. The parameters are donated, and the labels are a constant."""
    random = np.random.default_rng(1)
    x = distribute(random.normal(size=(24, 12)).astype(dtype), mesh, "x", None)
    y = random.normal(size=(24, 12)).astype(dtype)
    weights = [
        distribute((random.normal(size=(12, 48)) / 4).astype(dtype), mesh, "x", "y"),
        distribute((random.normal(size=(48, 12)) / 7).astype(dtype), mesh, "y", "x"),
    ]

    def loss_of(weights, x):
        return jnp.mean((jnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)

    def step(weights, x):
        loss, gradients = jax.value_and_grad(loss_of)(weights, x)
        return jax.tree.map(lambda w, g: w - 0.5 * g, weights, gradients), loss

    shardings = [each.sharding for each in weights], NamedSharding(mesh, PartitionSpec())
    step, losses = jax.jit(step, out_shardings=shardings, donate_argnums=0), []
    for _ in range(20):
        weights, loss = step(weights, x)
        losses.append(loss)
    assert float(losses[-1]) < float(losses[0]) / 2
    keep(f"training {np.dtype(dtype)}", (weights, losses))


def main(folder, *dtypes):
    is_on_plait = "PLAIT_REPLACE_JAX" in os.environ
    if is_on_plait:
        jax.distributed.initialize()
    else:
        start_on_gloo()
    jax.config.update("jax_enable_x64", True)
    devices, process = np.array(jax.devices()), jax.process_index()
    line = Mesh(devices, ("x",))
    grid = Mesh(devices.reshape(-1, 2 if devices.size % 2 == 0 else 1), ("x", "y"))

    # Meshes over some of the processes. The pair is then the only row of the grid that XLA knows.
    if process < jax.process_count() - 1:
        some = [device for device in devices if device.process_index < jax.process_count() - 1]
        collectives("some", Mesh(np.array(some[::-1]), ("x",)), "x", "int32")
    if process in (devices[0].process_index, devices[1].process_index):
        collectives("pair", Mesh(devices[:2], ("x",)), "x", "int32")
    collectives("rows", grid, "y", "int32")
    collectives("transposed", grid, ("y", "x"), "float32")
    collectives("long", line, "x", "float32", width=70_001)
    for dtype in dtypes:
        collectives("line", line, "x", dtype)
    train(grid, "float32")
    if "float16" in dtypes:
        train(grid, "float16")
    results["processes"] = multihost_utils.process_allgather(np.int32(process))

    assert (calls_of_plait() > 20) == is_on_plait
    np.savez(f"{folder}/{process}.npz", **results)


main(*sys.argv[1:])

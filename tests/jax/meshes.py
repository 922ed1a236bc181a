"""What the tests' JAX programs share."""

import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def distribute(array, mesh, *axes):
    sharding = NamedSharding(mesh, PartitionSpec(*axes))
    return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])


def on_each_device(function, mesh):
    spec = PartitionSpec(mesh.axis_names)
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    )


def start_on_line(function, devices=None):
    """Dispatches the function along the axis "x". It gets 1 on the first device, and so on."""
    mesh = Mesh(np.array(devices or jax.devices()), ("x",))
    values = np.arange(1, mesh.size + 1, dtype=np.float32)
    return on_each_device(function, mesh)(distribute(values, mesh, "x"))


def psum(x):
    return jax.lax.psum(x, "x")


def first(result):
    return np.asarray(result.addressable_data(0)).ravel()[0]


def calls_of_plait():
    hooks = sys.modules.get("plait._xla.hooks")
    communicators = hooks._groups._communicators.values() if hooks and hooks._groups else []
    return sum(comm.counters.calls for comm in communicators)

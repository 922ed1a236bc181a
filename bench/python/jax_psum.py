"""JAX's psum on plait and on gloo: plait-run -n 2 --bind --replace-jax python jax_psum.py

Each process has a CPU backend for either library. A call is a jitted psum and the wait for its
result, so it includes JAX's dispatch. "No collective" is a program that only doubles its array.
"""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import distributed, xla_bridge
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib import _jax

import plait
from timing import TimedCall, Timer, duration, figure

SIZES = (8, 1 << 10, 16 << 10, 64 << 10, 1 << 20, 16 << 20)


def timed(devices: Sequence[Any], body: Callable[[Any], Any], size: int, factor: int) -> TimedCall:
    """The body must multiply its argument by the factor."""
    mesh, spec = Mesh(np.array(devices), ("x",)), PartitionSpec("x")
    function = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=spec, out_specs=spec))
    values = itertools.cycle(range(1, 100))
    state: dict[str, Any] = {}

    def prepare() -> None:
        state["value"], state["result"] = next(values), None
        local = np.full(size // 4, state["value"], np.float32)
        shape = (len(devices) * local.size,)
        operand = jax.make_array_from_callback(shape, NamedSharding(mesh, spec), lambda _: local)
        state["operand"] = operand.block_until_ready()

    def call() -> None:
        state["result"] = function(state["operand"]).block_until_ready()

    def is_right() -> bool:
        found = np.asarray(state["result"].addressable_data(0))
        return bool((found == factor * state["value"]).all())

    return TimedCall(prepare, call, is_right)


def psum(x: Any) -> Any:
    return jax.lax.psum(x, "x")


def devices_on_gloo(comm: plait.Communicator) -> Any:
    """A backend puts its devices in the coordinator's store, under the keys that the first used."""
    store: Any = distributed.global_state.client
    comm.barrier()
    if comm.rank == 0:
        for key in ("cpu:local_topology", "cpu:global_topology"):
            store.key_value_delete(key)
    comm.barrier()
    gloo = _jax.make_gloo_tcp_collectives(store, hostname="127.0.0.1")
    return xla_bridge.make_cpu_client(gloo).devices()


def main() -> None:
    if "PLAIT_REPLACE_JAX" not in os.environ:
        raise SystemExit("start this with plait-run --replace-jax")
    jax.distributed.initialize()
    on_plait = jax.devices("cpu")
    with plait.Communicator() as comm:
        on_gloo = devices_on_gloo(comm)
        timer, rows = Timer(comm), []
        for size in SIZES:
            timed_calls = {
                "no collective": timed(on_plait, lambda x: 2 * x, size, 2),
                "plait": timed(on_plait, psum, size, comm.size),
                "gloo": timed(on_gloo, psum, size, comm.size),
            }
            turns = timer.compare(timed_calls)
            times = [duration(turns.median(name)) for name in timed_calls]
            rows.append([f"{size:,} B", *times, figure(turns.ratio("gloo", "plait"))])
        title = f"psum in JAX {jax.__version__}, {comm.size} ranks"
        timer.print_table(title, ["size", *timed_calls, "speed against gloo"], rows)


if __name__ == "__main__":
    main()

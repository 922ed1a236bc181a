"""A communicator for each group of devices that runs collectives, made before XLA asks for it.

XLA creates a group at its first collective and keeps it. It does so with MPI_Comm_split, which only
the members call, and which names neither them nor their number. So before a program first runs,
this reads its groups, creates the communicators of the new ones, and hands each to XLA by running a
program that has only that group.
"""

import contextlib
import hashlib
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax._src import compiler
from jaxlib import xla_client

from plait._xla import float16, hlo, registry, shim
from plait._xla.job import Job
from plait.communicator import Communicator
from plait.errors import Error, UnsupportedError

_LONGEST = 2**31 - 1

_PROGRAM = """
module @plait attributes {{mhlo.num_replicas = {size} : i32}} {{
  func.func @main() -> tensor<{count}xui32> {{
    %rank = stablehlo.replica_id : tensor<ui32>
    %0 = stablehlo.reshape %rank : (tensor<ui32>) -> tensor<1xui32>
    {body}
  }}
}}"""
_NO_COLLECTIVE = "return %0 : tensor<1xui32>"
_ALL_GATHER = """%1 = "stablehlo.all_gather"(%0) {{all_gather_dim = 0 : i64, replica_groups =
      dense<[{ranks}]> : tensor<1x{size}xi64>}} : (tensor<1xui32>) -> tensor<{size}xui32>
    return %1 : tensor<{size}xui32>"""


class Groups:
    """Those of one CPU backend."""

    def __init__(self, job: Job, client: Any) -> None:
        self._job, self.client = job, client
        self._known: set[tuple[int, ...]] = set()
        self._communicators: dict[int, Communicator] = {}
        self._lock = threading.Lock()

    def prepare(self, executable: Any, devices: Sequence[Any]) -> None:
        """All the processes that run the program call this, before they first do."""
        attributes = set()
        for collective in hlo.COLLECTIVE.finditer(executable.hlo_modules()[0].to_string()):
            _check(collective["opcode"], hlo.arrays_in(collective["shape"]))
            attributes.add(collective["attributes"].partition(", metadata=")[0])
        groups = {
            tuple(devices[position].id for position in group): group
            for each in attributes
            for group in hlo.groups_of(each, len(devices))
            if any(devices[position].process_index == self._job.process for position in group)
        }
        for ids in sorted(groups.keys() - self._known):  # in one order on all the processes
            with self._lock:
                if ids not in self._known:
                    self._create(ids, [devices[position] for position in groups[ids]])

    def _create(self, ids: tuple[int, ...], devices: Sequence[Any]) -> None:
        processes = [device.process_index for device in devices]
        ranks = [rank for rank, process in enumerate(processes) if process == self._job.process]
        name = hashlib.sha256(repr(ids).encode()).hexdigest()[:32]
        numbers = [0] * len(devices)

        def join(rank: int) -> None:
            comm = self._job.create(name, rank, processes)
            numbers[rank] = registry.register(comm.address)
            self._communicators[numbers[rank]] = comm

        with ThreadPoolExecutor(len(ranks)) as pool:
            others = pool.map(join, ranks[1:])
            join(ranks[0])  # on this thread, which Ctrl-C can interrupt
            list(others)
        listed = ", ".join(map(str, processes[:8])) + (", ..." if len(processes) > 8 else "")
        body = _ALL_GATHER.format(ranks=list(range(len(ids))), size=len(ids))
        with shim.offered_to_split(ids[0], numbers, f"with ranks in the processes {listed}"):
            try:
                _run(devices, body, len(ids))
            finally:
                self._known.add(ids)  # XLA never asks twice

    def wait_for_programs(self) -> None:
        """XLA has a queue of programs for each device, and one for those on several local ones."""
        if self._communicators:
            local = self.client.local_devices()
            for devices in {tuple(local), *((device,) for device in local)}:
                _run(devices, _NO_COLLECTIVE, 1)

    def close(self, *, print_failure: bool) -> None:
        """Programs that are still running fail. JAX drops the error of a result never read."""
        failure = next(filter(None, (comm.error for comm in self._communicators.values())), None)
        if failure and print_failure:
            print(f"plait: JAX's collectives had failed: {failure}", file=sys.stderr)
        while self._communicators:
            number, comm = self._communicators.popitem()
            registry.unregister(number)
            with contextlib.suppress(Error):
                comm.close()


def _check(opcode: str, results: list[hlo.Array]) -> None:
    is_typed = opcode in float16.TYPED_OPCODES
    for array in results:
        if is_typed and array.dtype == "f16":
            raise UnsupportedError(
                f"with JAX {jax.__version__}, plait cannot run {opcode} on float16 or on 8-bit "
                "floats. Use a newer JAX, or convert the array to bfloat16 or float32"
            )
        # XLA would pass only the low 32 bits of the length, and move a part of the array.
        length, unit = (array.size, "elements") if is_typed else (array.bytes, "bytes")
        if length > _LONGEST:
            raise UnsupportedError(
                f"this program's {opcode} gives an array of {length:,} {unit}, but XLA can pass "
                f"plait at most {_LONGEST:,}. Divide the array"
            )


def _run(devices: Sequence[Any], body: str, count: int) -> None:
    """Goes straight to XLA, so that JAX's contexts, caches and guards play no part."""
    options = compiler.get_compile_options(
        num_replicas=len(devices),
        num_partitions=1,
        device_assignment=np.array([[device.id] for device in devices]),
    )
    text = _PROGRAM.format(size=len(devices), count=count, body=body)
    program = devices[0].client.compile_and_load(
        text, xla_client.DeviceList(tuple(devices)), options
    )
    for result in program.execute_sharded([]).disassemble_into_single_device_arrays()[0]:
        result.block_until_ready()

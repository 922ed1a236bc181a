"""Reads the collectives out of a compiled program, as XLA prints it."""

import math
import re
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from plait.errors import UnsupportedError

COLLECTIVE = re.compile(
    r"""^[ ]*(?P<root>ROOT[ ])?%(?P<name>\S+)[ ]=[ ](?P<shape>\([^"%\n]*?\)|\S+)[ ]
    (?P<opcode>all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)
    \((?P<operands>[^"\n]*?)\)(?P<attributes>,[ ].*)$""",
    re.MULTILINE | re.VERBOSE,
)
_ARRAY = re.compile(r"(?P<dtype>\w+)\[(?P<dimensions>[\d,]*)\](?P<layout>\{[^}]*\})?")

# XLA has three notations for the groups of a collective.
_LISTS = re.compile(r"\{(?:\{[\d,]+\},?)*\}")
_IOTA = re.compile(r"\[\d+,(?P<size>\d+)\]<=(?P<ids>\[[\d,]+\](?:T\([\d,]+\))?)")
_MESH = re.compile(
    r"mesh\[(?P<axes>.*?=\d+)\](?:, device_ids=\((?P<ids>.*?)\))? \{(?P<chosen>.*?)\}(?=, \w+=|$)"
)


class Array(NamedTuple):
    dtype: str
    dimensions: str
    layout: str

    @property
    def size(self) -> int:
        return math.prod(_numbers(self.dimensions))

    @property
    def bytes(self) -> int:
        bits = _numbers(self.dtype) or [8]
        return self.size * math.ceil(bits[0] / 8)

    def as_type(self, dtype: str) -> Self:
        return self._replace(dtype=dtype)

    def __str__(self) -> str:
        return f"{self.dtype}[{self.dimensions}]{self.layout}"


def arrays_in(shape: str) -> list[Array]:
    return [Array(*found) for found in _ARRAY.findall(shape)]


def groups_of(attributes: str, device_count: int) -> list[list[int]]:
    """The groups of a collective, as positions in the program's list of devices.

    JAX's programs have one replica, and a partition on each device.
    """
    _, _, text = attributes.partition(", replica_groups=")
    if not text or text.startswith("{}"):
        return [list(range(device_count))]
    if found := _LISTS.match(text):
        return [_numbers(group) for group in found[0].split("},{")]
    if found := _IOTA.match(text):
        groups = _ids(found["ids"]).reshape(-1, int(found["size"]))
    elif found := _MESH.match(text):
        groups = _groups_of_mesh(found["axes"], found["ids"], found["chosen"])
    else:
        raise UnsupportedError(f"plait does not know this notation of XLA's groups: {text[:200]}")
    return [list(map(int, group)) for group in groups]


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _ids(text: str) -> NDArray[np.int64]:
    """Either a list, as 0,2,1,3, or a range that is reshaped and transposed, as [2,2]T(1,0)."""
    if not text.startswith("["):
        return np.array(_numbers(text))
    shape, _, order = map(_numbers, text.partition("T"))
    ids = np.arange(math.prod(shape))
    return ids.reshape(shape).transpose(order) if order else ids


def _groups_of_mesh(axes: str, ids: str | None, chosen: str) -> NDArray[np.int64]:
    """The devices of a group differ only along the chosen axes, of which the first varies slowest.

    'x':(2)3 is a part of the axis x: the middle dimension if x is reshaped to (2, 3, the rest).
    """
    sizes = {name: int(size) for name, size in re.findall(r"'(.*?)'=(\d+)(?:,|$)", axes)}
    names = list(sizes)
    devices = _ids(ids) if ids else np.arange(math.prod(sizes.values()))
    positions = np.arange(devices.size)
    offsets, is_first = np.zeros(1, np.int64), np.ones(devices.size, bool)
    for name, before, part in re.findall(r"'(.*?)'(?::\((\d+)\)(\d+))?(?:,(?=')|$)", chosen):
        size = int(part or sizes[name])
        span = math.prod(sizes[later] for later in names[names.index(name) :])
        stride = span // int(before or 1) // size
        offsets = np.add.outer(offsets, stride * np.arange(size)).ravel()
        is_first &= positions // stride % size == 0
    return devices.ravel()[np.add.outer(positions[is_first], offsets)]

"""The form in which an object travels: a header, and the parts that follow it.

A short pickle is its own header, so a small object takes one message. Otherwise the header
describes the parts. The first is the pickle, and each of the others is the memory of one large
array, which is sent from where it lies. If there are such arrays, their lengths go first.
"""

import pickle
import struct
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

from plait._core import HEADER_BYTES

# What the extension makes of an object: its header, its parts, or what pickling it raised.
Packed: TypeAlias = bytes | list[Any] | Exception

# A shorter array is quicker to copy into the pickle than to send by itself.
_OUT_OF_BAND_BYTES = 32 * 1024

# A header's first byte says what it is.
PICKLE, _DESCRIPTION, REFUSAL = pickle.PROTO[0], 1, 2
# That byte, the sender, the tag of the parts, the pickle's length, and the number of arrays.
_FIELDS = struct.Struct(f"=Biiqq{HEADER_BYTES - struct.calcsize('=Biiqq')}x")


def describe(parts: Sequence[Any], source: int, tag: int) -> bytes:
    return _FIELDS.pack(_DESCRIPTION, source, tag, len(parts[0]), len(parts) - 1)


def tag_of_parts(description: bytes) -> int:
    tag: int = _FIELDS.unpack(description)[2]
    return tag


def read_lengths(headers: bytearray) -> tuple[list[int], int]:
    """The length of the first part after each header, or 0, and the most arrays that one has."""
    lengths, most_arrays = [], 0
    for kind, _, _, length, arrays in _FIELDS.iter_unpack(headers):
        lengths.append(length if kind == _DESCRIPTION else 0)
        if kind == _DESCRIPTION and arrays > most_arrays:
            most_arrays = arrays
    return lengths, most_arrays


def refuse(reason: str) -> bytes:
    """The header that stands in for an object which cannot be sent."""
    text = reason.encode(errors="backslashreplace")
    return (bytes([REFUSAL]) + text)[:HEADER_BYTES].ljust(HEADER_BYTES)


def read_refusal(header: Any) -> str:
    return bytes(header[1:]).decode(errors="ignore").rstrip()


def messages(parts: Sequence[Any]) -> Sequence[Any]:
    """What follows the header, for receive_parts."""
    if len(parts) == 1:
        return parts
    return [np.array([len(array) for array in parts[1:]], np.int64), *parts]


def receive_parts(header: Any, receive: Callable[[Any, int, int], object]) -> list[Any]:
    """receive(out, source, tag) takes the next message. A header with no parts counts as one."""
    if header[0] != _DESCRIPTION or len(header) != HEADER_BYTES:
        return [header]
    _, source, tag, pickle_bytes, array_count = _FIELDS.unpack(header)
    parts = [allocate(pickle_bytes)]
    if array_count:
        receive(lengths := np.empty(array_count, np.int64), source, tag)
        parts += map(allocate, lengths.tolist())
    for part in parts:
        receive(part, source, tag)
    return parts


def copy_parts(packed: Any) -> list[Any]:
    """What receive_parts would give, for an object that a rank sends to itself."""
    return [packed[0], *map(np.array, packed[1:])] if isinstance(packed, list) else [packed]


def allocate(length: int) -> Any:
    """NumPy is slower to call, but neither clears the memory nor leaves it in small pages."""
    return bytearray(length) if length < _OUT_OF_BAND_BYTES else np.empty(length, np.uint8)


def unpack(parts: Sequence[Any]) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:]) if len(parts) > 1 else pickle.loads(parts[0])


def make_pickler() -> tuple[object, ...]:
    """For the extension: a pickler's two methods, and the lists that its `dump` adds to."""
    pieces: list[Any] = []
    arrays: list[memoryview] = []

    def keeps_in_band(buffer: pickle.PickleBuffer) -> bool:
        memory = buffer.raw()
        if len(memory) >= _OUT_OF_BAND_BYTES:
            arrays.append(memory)
        return len(memory) < _OUT_OF_BAND_BYTES

    file: Any = SimpleNamespace(write=pieces.append)
    pickler = _Pickler(file, 5, buffer_callback=keeps_in_band)
    return pickler.dump, pickler.clear_memo, pieces, arrays


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        """Offers the memory of the arrays that would copy it into the pickle."""
        kind = type(obj)
        if kind is np.ndarray:
            if not obj.flags.forc and obj.nbytes >= _OUT_OF_BAND_BYTES:
                return obj.copy().__reduce_ex__(5)
        elif kind.__module__ == "torch" and _is_plain_tensor(obj):
            return _reduce_tensor(obj)
        return NotImplemented


def _is_plain_tensor(obj: Any) -> bool:
    """Whether its memory, dtype and strides say all. PyTorch pickles any other tensor itself."""
    torch = sys.modules["torch"]
    return bool(
        type(obj) is torch.Tensor
        and obj.is_cpu
        and obj.layout == torch.strided
        and not (obj.is_quantized or obj.is_nested or obj.is_conj() or obj.is_neg() or vars(obj))
        and obj.numel() > 0
    )


def _reduce_tensor(tensor: Any) -> Any:
    """It sends the memory from the first element to the last, so the strides stay as they are."""
    shape, strides = tuple(tensor.shape), tensor.stride()
    span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    memory = tensor.detach().as_strided((span,), (1,)).view(sys.modules["torch"].uint8)
    buffer = pickle.PickleBuffer(memory.numpy())
    return _rebuild_tensor, (buffer, tensor.dtype, shape, strides, tensor.requires_grad)


def _rebuild_tensor(memory: Any, dtype: Any, shape: Any, strides: Any, requires_grad: bool) -> Any:
    tensor = sys.modules["torch"].frombuffer(memory, dtype=dtype)  # the dtype has imported it
    return tensor.as_strided(shape, strides).detach().requires_grad_(requires_grad)

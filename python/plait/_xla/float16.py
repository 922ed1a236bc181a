"""A pass of XLA's compiler that hides float16, for which XLA knows no MPI datatype.

Reductions get float32, as XLA itself arranges for bfloat16, and all-gather gets the bits as uint16.
XLA has widened 8-bit floats to float16 by then. The other collectives move bytes.
"""

import functools
import io
import re

from jax._src import cache_key

from plait._xla import hlo

TYPED_OPCODES = ("all-reduce", "reduce-scatter", "all-gather")
_PRE_SCHEDULER = 0
# Of HloModuleProto: the shardings of the output and of the parameters, and the devices.
_FIELDS_WITHOUT_TEXT = (12, 14, 15)
_WITH_LENGTH = 2  # its other fields are integers


@functools.cache
def install() -> None:
    """Older releases of JAX take no passes. groups.py then refuses these collectives."""
    try:
        from jaxlib._xla import register_xla_transform  # type: ignore[import-not-found]
    except ImportError:
        return
    # jax.extend.xla would start the backend, before the program has said how.
    register_xla_transform("plait_float16", _PRE_SCHEDULER, _transform)
    # A persistent cache may hold programs that were compiled for gloo.
    earlier_hook = cache_key.custom_hook
    cache_key.custom_hook = lambda: earlier_hook() + "plait"


def _transform(proto: bytes) -> bytes | None:
    from jaxlib import _hlo  # type: ignore[attr-defined]

    if not any(opcode.encode() in proto for opcode in TYPED_OPCODES):
        return None
    module = _hlo.HloModule.from_serialized_hlo_module_proto(proto)
    options = _hlo.HloPrintOptions()
    if not any(map(_has_float16, hlo.COLLECTIVE.finditer(module.to_string(options)))):
        return None
    options.print_large_constants = options.print_operand_shape = True
    text = hlo.COLLECTIVE.sub(_rewrite, module.to_string(options))
    rewritten: bytes = _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    return rewritten + _fields_without_text(proto)


def _fields_without_text(proto: bytes) -> bytes:
    """Walks Protocol Buffers' encoding, in which appending fields to a message sets them."""
    stream, kept = io.BytesIO(proto), b""

    def read_integer() -> int:
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * read_integer()

    while (start := stream.tell()) < len(proto):
        field, wire_type = divmod(read_integer(), 8)
        value = read_integer()
        if wire_type == _WITH_LENGTH:
            stream.seek(value, io.SEEK_CUR)
        if field in _FIELDS_WITHOUT_TEXT:
            kept += proto[start : stream.tell()]
    return kept


def _has_float16(collective: re.Match[str]) -> bool:
    arrays = hlo.arrays_in(collective["shape"])
    return collective["opcode"] in TYPED_OPCODES and any(each.dtype == "f16" for each in arrays)


def _rewrite(collective: re.Match[str]) -> str:
    """The last of the new instructions has the name and the shape of the old one."""
    if not _has_float16(collective):
        return collective[0]
    name, opcode, shape = collective["name"], collective["opcode"], collective["shape"]
    cast, dtype = ("bitcast", "u16") if opcode == "all-gather" else ("convert", "f32")
    lines: list[str] = []

    def emit(result: object, operation: str) -> str:
        lines.append(f"%{name}.plait.{len(lines)} = {result} {operation}")
        return f"%{name}.plait.{len(lines) - 1}"

    def hidden(array: hlo.Array) -> hlo.Array:
        return array.as_type(dtype) if array.dtype == "f16" else array

    def changed(value: str, old: hlo.Array, new: hlo.Array) -> str:
        return value if old == new else emit(new, f"{cast}({value})")

    names = re.findall(r"%[^\s,]+", collective["operands"])
    operands = ", ".join(
        changed(value, array, hidden(array))
        for value, array in zip(names, hlo.arrays_in(collective["operands"]), strict=True)
    )
    call = f"{opcode}({operands}){collective['attributes']}"
    results = hlo.arrays_in(shape)
    if shape.startswith("("):
        whole = emit(f"({', '.join(str(hidden(array)) for array in results)})", call)
        parts = []
        for index, array in enumerate(results):
            part = emit(hidden(array), f"get-tuple-element({whole}), index={index}")
            parts.append(changed(part, hidden(array), array))
        last = f"tuple({', '.join(parts)})"
    else:
        last = f"{cast}({emit(hidden(results[0]), call)})"
    return "\n".join([*lines, f"{collective['root'] or ''}%{name} = {shape} {last}"])

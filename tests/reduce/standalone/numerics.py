"""Compares reducers with NumPy and ml_dtypes. Each argument is a command that runs a driver."""

import subprocess
import sys

import ml_dtypes
import numpy as np

FLOAT8 = [
    "e3m4",
    "e4m3",
    "e4m3b11fnuz",
    "e4m3fn",
    "e4m3fnuz",
    "e5m2",
    "e5m2fnuz",
    "e8m0fnu",
]
NARROW = [
    "float16",
    "bfloat16",
    "float4_e2m1fn",
    *(f"float8_{name}" for name in FLOAT8),
]
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (2, 4, 8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, *NARROW, "float32", "float64", "complex64", "complex128"]
SUB_BYTE = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
OPERATIONS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "avg": np.add,
    "band": np.bitwise_and,
    "bor": np.bitwise_or,
    "bxor": np.bitwise_xor,
}


def dtype_of(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def bits_of(name):
    return SUB_BYTE.get(name, dtype_of(name).itemsize * 8)


def is_defined(name, reduction):
    if name == "bool" or name in INTEGERS:
        return reduction != "avg"
    ordered = () if name.startswith("complex") else ("min", "max")
    return reduction in ("sum", "prod", "avg", *ordered)


def pack(name, array):
    if name not in SUB_BYTE:
        return array.tobytes()
    fields = np.unpackbits(array.view(np.uint8)[:, None], axis=1, bitorder="little")
    return np.packbits(fields[:, : SUB_BYTE[name]], bitorder="little").tobytes()


def unpack(name, data, count):
    if name not in SUB_BYTE:
        return np.frombuffer(data, dtype_of(name))
    fields = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    fields = fields.reshape(-1, SUB_BYTE[name])[:count]
    return np.packbits(fields, axis=1, bitorder="little").ravel().view(dtype_of(name))


def multiply_complex(x, y):
    """NumPy's own product fuses multiplications and additions on some processors."""
    product = np.empty_like(x)
    product.real = x.real * y.real - x.imag * y.imag
    product.imag = x.real * y.imag + x.imag * y.real
    return product


def tree(operation, values):
    pairs = len(values) - 2 ** (len(values).bit_length() - 1)
    paired = [operation(values[2 * i], values[2 * i + 1]) for i in range(pairs)]
    values = paired + values[2 * pairs :]
    while len(values) > 1:
        values = [operation(x, y) for x, y in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def reference(name, reduction, sources):
    operation = OPERATIONS[reduction]
    if name.startswith("complex") and reduction == "prod":
        operation = multiply_complex
    wide = np.float32 if name in NARROW else np.int8 if name in SUB_BYTE else dtype_of(name)
    values = [source.astype(wide) for source in sources]
    result = tree(operation, values)
    if reduction == "avg":
        parts = result.view(result.real.dtype)
        result = (parts / parts.dtype.type(len(values))).view(wide)
    if reduction == "avg" and name in NARROW:
        # A mean that fits survives, even where the sum would overflow float32.
        scaled = tree(operation, [value / np.float32(16) for value in values])
        result = np.where(np.isfinite(result), result, scaled / np.float32(len(values) / 16))
    return result.astype(dtype_of(name))


def differences(name, reduction, got, wanted):
    """The places that differ, but for NaNs' payloads, and zeros' signs in min and max."""
    if name == "bool" or name in INTEGERS:
        return np.flatnonzero(got != wanted)
    parts = 2 if name.startswith("complex") else 1
    got, wanted = (x.view(x.real.dtype) if parts == 2 else x for x in (got, wanted))
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    same = got == wanted
    if reduction not in ("min", "max"):
        same &= np.signbit(got) == np.signbit(wanted)
    return np.flatnonzero(~(same | np.isnan(got) & np.isnan(wanted))) // parts


def every_value(name):
    count = 2 if name == "bool" else 2 ** bits_of(name)
    return np.arange(count, dtype=f"u{dtype_of(name).itemsize}").view(dtype_of(name))


def sample(name, random, count):
    """Any bits at all, mixed for floats with values of like size and with the edges."""
    if bits_of(name) <= 16:
        values = random.choice(every_value(name), count)
    else:
        values = np.frombuffer(random.bytes(count * bits_of(name) // 8), dtype_of(name))
    if name == "bool" or name in INTEGERS:
        return values
    values = values.copy()
    parts = values.view(values.real.dtype) if name.startswith("complex") else values
    info = ml_dtypes.finfo(parts.dtype)
    edges = [
        0,
        1,
        np.inf,
        np.nan,
        info.max,
        info.smallest_normal,
        info.smallest_subnormal,
    ]
    edges = np.array([sign * float(edge) for edge in edges for sign in (1, -1)])
    half = len(parts) // 2
    parts[:half] = random.normal(1, 1, half).astype(parts.dtype)
    parts[: half // 2] = random.choice(edges, half // 2).astype(parts.dtype)
    return values


def cases(name):
    random = np.random.default_rng(DTYPES.index(name))
    if bits_of(name) <= 16:
        values = every_value(name)
        others = values if bits_of(name) <= 8 else sample(name, random, 48)
        yield [np.tile(values, len(others)), np.repeat(others, len(values))]
    for sources in range(2, 17):
        yield [sample(name, random, 4099) for _ in range(sources)]


def ask(driver, name, reduction, sources):
    count = len(sources[0])
    driver.stdin.write(f"{name} {reduction} {len(sources)} {count}\n".encode())
    driver.stdin.writelines(pack(name, source) for source in sources)
    driver.stdin.flush()
    reply = driver.stdout.read(1)
    assert reply == (b"y" if is_defined(name, reduction) else b"n"), (
        driver.args,
        name,
        reduction,
    )
    return driver.stdout.read((count * bits_of(name) + 7) // 8) if reply == b"y" else None


def check(drivers, name, reduction, sources):
    answers = [ask(driver, name, reduction, sources) for driver in drivers]
    if answers[0] is None:
        return 0
    what = f"{reduction} of {len(sources)} x {name}"
    for driver, answer in zip(drivers, answers, strict=True):
        assert answer == answers[0], f"{what}: {driver.args[-1]} and {drivers[0].args[-1]} differ"
    got, wanted = (
        unpack(name, answers[0], len(sources[0])),
        reference(name, reduction, sources),
    )
    for at in differences(name, reduction, got, wanted):
        sys.exit(f"{what} {[source[at] for source in sources]} is {got[at]}, not {wanted[at]}")
    return len(got)


def main():
    np.seterr(all="ignore")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    drivers = [subprocess.Popen(command.split(), **pipes) for command in sys.argv[1:]]
    assert len(DTYPES) == 28
    results = sum(
        check(drivers, name, reduction, sources)
        for name in DTYPES
        for sources in cases(name)
        for reduction in OPERATIONS
    )
    for driver in drivers:
        driver.communicate()
        assert driver.returncode == 0
    sets = ", ".join(driver.args[-1] for driver in drivers)
    print(f"{results:,} results agree with NumPy and ml_dtypes, in the same bits on {sets}.")


if __name__ == "__main__":
    main()

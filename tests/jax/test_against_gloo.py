"""program.py gives the same results on plait as on gloo."""

import importlib.util
import sys

import numpy as np
import pytest
from processes import HERE, only_with_all, run, succeeded

TAKES_COMPILER_PASSES = importlib.util.find_spec("jax.extend.xla") is not None
FLOAT16 = ["float16", "float8_e4m3fn"] if TAKES_COMPILER_PASSES else []
OTHER_DTYPES = [
    *(f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)),
    *("bool", "bfloat16", "float32", "float64", "complex64", "complex128"),
]


def results_of(folder, size, devices, dtypes, *options):
    folder.mkdir()
    program = [sys.executable, HERE / "program.py", folder, *dtypes]
    launcher = ["plait-run", "-n", str(size), *options]
    assert succeeded(run(*launcher, *program, JAX_NUM_CPU_DEVICES=devices))
    results = {}
    for process in range(size):
        with np.load(folder / f"{process}.npz") as saved:
            results |= {f"{name} of {process}": array for name, array in saved.items()}
    return results


def with_all(size, devices):
    dtypes = FLOAT16 + OTHER_DTYPES
    return pytest.param(size, devices, dtypes, marks=only_with_all, id=f"{size}x{devices}")


@pytest.mark.parametrize(
    ("size", "devices", "dtypes"),
    [
        pytest.param(2, 2, FLOAT16[:1], id="sample"),
        *(with_all(size, 1) for size in (2, 3, 4)),
        with_all(2, 2),
        pytest.param(3, 4, [], marks=only_with_all, id="3x4"),
    ],
)
def test_results_are_gloos(tmp_path, size, devices, dtypes):
    found = results_of(tmp_path / "plait", size, devices, dtypes, "--replace-jax")
    expected = results_of(tmp_path / "gloo", size, devices, dtypes)
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        is_rounded = "float32" in name and ("psum" in name or "pmean" in name or "training" in name)
        tolerance = 1e-2 if "training float16" in name else 1e-5 if is_rounded else 0
        np.testing.assert_allclose(found[name], array, 0, tolerance, err_msg=name, strict=True)

"""The library that jaxlib loads, and the reading of XLA's groups."""

import ctypes
import subprocess

import pytest

import plait
from plait._xla import hlo, shim


def error_string(library, code):
    text, length = ctypes.create_string_buffer(1024), ctypes.c_int()
    library.MPIABI_Error_string(code, text, ctypes.byref(length))
    return text.raw[: length.value].decode()


def test_it_exports_no_name_of_a_real_mpi():
    names = subprocess.check_output(["nm", "-jD", "--defined-only", shim.PATH], text=True).split()
    prefixes = ("MPIABI_", "MPIXABI_", "mpiabi_", "mpiwrapper_", "plait_")
    assert len(names) > 600
    assert [name for name in names if not name.startswith(prefixes)] == []


def test_a_function_that_it_lacks_fails_with_its_name(capfd):
    library = ctypes.CDLL(shim.PATH)
    code = library.MPIABI_Bcast()
    assert code != 0
    assert error_string(library, code).endswith("has no MPI_Bcast")
    assert "has no MPI_Bcast" in capfd.readouterr().err


def test_a_group_that_was_not_offered_fails_every_call(capfd):
    library, group = ctypes.CDLL(shim.PATH), ctypes.c_void_p()
    assert library.MPIABI_Comm_split(None, 0, 0, ctypes.byref(group)) != 0
    assert "did not find in the compiled program" in capfd.readouterr().err
    code = library.MPIABI_Allreduce(None, None, 0, None, None, group)
    assert "did not find in the compiled program" in error_string(library, code)
    assert library.MPIABI_Comm_free(ctypes.byref(group)) == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{}", "01234567"),
        ("{{0,2,7},{1},{3,6,5,4}}", "027 1 3654"),
        ("[2,4]<=[8]", "0123 4567"),
        ("[4,2]<=[2,2,2]T(2,0,1)", "02 46 13 57"),
        ("mesh['x'=2,'y'=4] {'x'}", "04 15 26 37"),
        ("mesh['x'=2,'y'=4] {'y','x'}", "04152637"),
        ("mesh['x'=2,'y'=1,'z'=4] {'y'}", "0 1 2 3 4 5 6 7"),
        ("mesh['x'=8] {'x':(2)2}", "02 13 46 57"),
        ("mesh['x'=8] {'x':(4)2,'x':(1)2}", "0415 2637"),
        ("mesh['x'=4,'y'=2], device_ids=([2,4]T(1,0)) {'y'}", "04 15 26 37"),
        ("mesh['x'=4,'y'=2], device_ids=(1,0,2,3,7,6,5,4) {'y'}", "10 23 76 54"),
        ("mesh['a}, b'=2,'it's=1'=4] {'it's=1'}", "0123 4567"),
    ],
)
@pytest.mark.parametrize("rest", ["", ", dimensions={0}, use_global_device_ids=true"])
def test_the_notations_of_groups(text, rest, expected):
    groups = hlo.groups_of(f", channel_id=1, replica_groups={text}{rest}", 8)
    assert groups == [list(map(int, group)) for group in expected.split()]


def test_an_unknown_notation_is_refused():
    with pytest.raises(plait.UnsupportedError, match="torus"):
        hlo.groups_of(", replica_groups=torus[2,2]", 4)

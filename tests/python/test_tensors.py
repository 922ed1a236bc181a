"""Which objects are tensors, and how the others are refused."""

import array
import ctypes
import sys

import ml_dtypes
import numpy as np
import pytest

import plait
from ranks import on_communicator

NARROW = ["bfloat16", "float4_e2m1fn", "int2", "int4", "uint2", "uint4"]
NARROW += [name for name in dir(ml_dtypes) if name.startswith("float8_")]


class Exported:
    """Has nothing but __dlpack__."""

    def __init__(self, array, **forced):
        self.array, self.forced = array, forced

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options, **self.forced)


class ExportedTheOldWay(Exported):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class OnCuda(Exported):
    def __dlpack__(self, stream=None):
        capsule = self.array.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        device_type = pointer_of(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_int32.from_address(device_type).value = 2
        return capsule


def read_only():
    return np.broadcast_to(np.ones(3), 3)


@on_communicator(2)
def test_numpy_and_ml_dtypes_sum_as_they_do_themselves(comm):
    for dtype in [*"?bBhHiIlLqQefdFD", *NARROW]:
        narrow = np.dtype(dtype).itemsize == 1
        both = np.random.default_rng(0).integers(1, 7 if narrow else 100, (2, 101)).astype(dtype)
        x = both[comm.rank].copy()
        comm.allreduce(x)
        assert x.tobytes() == (both[0] + both[1]).astype(dtype).tobytes(), dtype


@on_communicator(2)
def test_dtypes_without_arithmetic_can_be_moved(comm):
    for dtype in [ml_dtypes.float6_e2m3fn, np.dtype([("value", "f4"), ("index", "i2")])]:
        x = np.full(5, comm.rank + 1).astype(dtype)
        comm.broadcast(x, 1)
        assert (x == np.full(5, 2).astype(dtype)).all()
        with pytest.raises(plait.UnsupportedError):
            comm.allreduce(x)


@pytest.mark.parametrize("wrap", [np.asarray, Exported, ExportedTheOldWay, memoryview])
@on_communicator(2)
def test_views_are_written_in_place_and_released(comm, wrap):
    views = [np.s_[:, 1], np.s_[::-1, ::2], np.s_[0, 0, 0, 0, 0, ...], np.s_[:0], np.s_[..., ::2]]
    for view in views:
        base = np.arange(720.0).reshape(2, 3, 4, 5, 6)
        expected = base.copy()
        expected[view] *= 2
        references = sys.getrefcount(base)
        comm.allreduce(wrap(base[view]))
        assert (base == expected).all()
        assert sys.getrefcount(base) == references


@on_communicator(2)
def test_other_buffers_are_tensors(comm):
    x = array.array("i", [1, 2]) if comm.rank else (ctypes.c_int32 * 2)(10, 20)
    comm.allreduce(x)
    assert list(x) == [11, 22]


@on_communicator(2)
def test_a_read_only_array_is_an_input(comm):
    for x in [read_only(), Exported(read_only())]:
        out = np.zeros(3)
        comm.allreduce(x, out)
        assert (out == 2).all()


@on_communicator(2)
def test_what_is_no_tensor_is_refused_and_the_next_call_works(comm):
    refusals = [
        (read_only(), plait.ArgumentError, "read-only"),
        (Exported(read_only()), plait.ArgumentError, "read-only"),
        (np.broadcast_to(np.ones(1, "bfloat16"), 3), plait.ArgumentError, "read-only"),
        (b"abc", plait.ArgumentError, "read-only"),
        (Exported(np.ones(3), copy=True), plait.ArgumentError, "copy"),
        (OnCuda(np.ones(3)), plait.Error, "GPU"),
        ([1.0, 2.0], TypeError, "'list'.* is not a tensor"),
        (None, TypeError, "None is not a tensor"),
        (np.array([1, "a"], object), plait.UnsupportedError, "Python objects"),
        (np.array(["text"]), plait.UnsupportedError, "<U4"),
        (np.ones(3, np.longdouble), plait.UnsupportedError, "float128"),
        (np.ones(3, ">f4"), plait.UnsupportedError, "byte order"),
        (np.ones(3, "f4,u1")["f0"], plait.UnsupportedError, "strides"),
    ]
    for tensor, error, words in refusals:
        for calls in (comm, comm.start):
            with pytest.raises(error, match=words):
                calls.allreduce(tensor)
    x = np.ones(3)
    with pytest.raises(plait.ArgumentError, match="no reduction 'total'; there are sum"):
        comm.allreduce(x, op="total")
    with pytest.raises(plait.ArgumentError, match="1 counts for 2 ranks"):
        comm.allgather(x, np.ones(6), counts=[3])
    with pytest.raises(OverflowError, match="tag"):
        comm.send(x, 0, tag=1 << 40)
    with pytest.raises(plait.ArgumentError, match="root"):
        comm.broadcast(x, 2)
    for refused, words in [
        (lambda: comm.send(x, None), "the destination must be an integer, not None"),
        (lambda: comm.broadcast(x, None), "the root must be an integer, not None"),
        (lambda: comm.recv(x, "1"), "the source must be an integer, not '1'"),
        (lambda: comm.recv(x, tag=0.5), "the tag must be an integer, not 0.5"),
        (lambda: comm.allreduce_list([None], [x]), "None is not a tensor"),
        (lambda: comm.allreduce_list([x], [None]), "None is not a tensor"),
    ]:
        with pytest.raises(TypeError, match=words):
            refused()
    comm.allreduce(x)
    assert (x == 2).all()


@on_communicator(2)
def test_a_call_refused_on_one_rank_is_not_matched_with_its_next(comm):
    if comm.rank == 0:
        with pytest.raises(plait.ArgumentError):
            comm.allreduce(read_only())
    with pytest.raises(plait.MismatchError):
        comm.allreduce(np.ones(3))

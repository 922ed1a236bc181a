"""Reductions that are Python functions or C function pointers."""

import ctypes
import subprocess

import ml_dtypes
import numpy as np
import pytest

import plait
from ranks import on_communicator


@on_communicator(3)
def test_a_function_returns_its_result_or_works_in_place(comm):
    def later_if_set(x, y):
        x[y != 0] = y[y != 0]

    for dtype in [np.float64, ml_dtypes.bfloat16, ml_dtypes.int4]:
        x = np.full(100_000, comm.rank + 1).astype(dtype)
        comm.allreduce(x, op=np.maximum)
        assert (x == 3).all()
        x = np.array([comm.rank + 1, comm.rank == 0]).astype(dtype)
        comm.start.allreduce(x, op=later_if_set).wait()
        assert x.tolist() == [3, 1]


@on_communicator(3)
def test_a_function_gets_whole_records(comm):
    x = np.zeros(3, [("value", "f4"), ("rank", "i8")])
    x["value"], x["rank"] = np.roll([9, 1, 2], comm.rank + 1), comm.rank
    comm.allreduce(x, op=lambda x, y: np.where(y["value"] > x["value"], y, x))
    assert x.tolist() == [(9, 2), (9, 0), (9, 1)]


@on_communicator(2)
def test_a_function_may_keep_its_arguments(comm):
    kept = []
    x = np.ones(4)
    comm.allreduce(x, op=lambda x, y: kept.append(y) or x + y)
    comm.allreduce(np.full(4, 7.0))
    comm.close()
    assert (x == 2).all()
    assert all((y == 1).all() for y in kept)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda comm: 1 / 0, ZeroDivisionError),
        (lambda comm: np.ones(99), ValueError),
        (lambda comm: comm.barrier(), plait.ArgumentError),
    ],
    ids=["raises", "wrong shape", "calls plait"],
)
@on_communicator(2)
def test_a_failing_function_aborts_every_rank_and_is_the_cause(comm, fault, cause):
    ran = []

    def function(x, y):
        ran.append(True)
        return fault(comm)

    with pytest.raises(plait.AbortedError) as caught:
        comm.allreduce(np.ones(4), op=function)
    assert isinstance(caught.value.__cause__, cause) == bool(ran)


@pytest.fixture
def library(tmp_path):
    source = """
    #include <stddef.h>
    int add_with_bonus(int *x, const int *y, size_t n, const int *bonus) {
      for (size_t i = 0; i < n; i++) x[i] += y[i] + *bonus;
      return 0;
    }"""
    path = tmp_path / "reduction.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source.encode())
    return ctypes.CDLL(str(path))


@on_communicator(3)
def test_a_c_function_runs_on_its_own_dtype_alone(comm, library):
    bonus = ctypes.c_int(100)
    pointer = library.add_with_bonus
    for function in [pointer, ctypes.cast(pointer, ctypes.c_void_p).value]:
        op = plait.Reduction(function, dtype=np.int32, user=ctypes.addressof(bonus))
        x = np.ones(1000, np.int32)
        comm.allreduce(x, op=op)
        assert (x == 203).all()
    with pytest.raises(plait.UnsupportedError, match="for int32, not float32"):
        comm.allreduce(np.ones(3, np.float32), op=op)
    with pytest.raises(plait.ArgumentError, match="needs its dtype"):
        comm.allreduce(x, op=pointer)
    with pytest.raises(plait.ArgumentError, match="null"):
        comm.allreduce(x, op=plait.Reduction(0, dtype=np.int32))
    with pytest.raises(TypeError, match="a reduction is a name"):
        comm.allreduce(x, op=3)


@on_communicator(2)
def test_ranks_match_reductions_by_name(comm):
    with pytest.raises(plait.MismatchError, match="maximum"):
        comm.allreduce(np.ones(3), op=[np.minimum, np.maximum][comm.rank])


@on_communicator(2)
def test_what_cannot_combine_two_arrays_is_refused_and_the_next_call_works(comm):
    x = np.arange(3)
    for function in [sum, max, np.sum, np.mean]:
        with pytest.raises(plait.ArgumentError, match=f"{function.__name__} reduces one array"):
            comm.allreduce(x, op=function)
    with pytest.raises(TypeError, match="a function or its address, not 'sum'"):
        comm.allreduce(x, op=plait.Reduction("sum"))
    comm.allreduce(x)
    assert x.tolist() == [0, 2, 4]

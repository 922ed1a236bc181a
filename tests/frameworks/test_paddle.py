"""Paddle's tensors are reduced where they lie."""

import numpy as np
import paddle
import pytest
from numpy.testing import assert_array_equal

DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_reduced_in_place(world, dtype):
    tensor = paddle.to_tensor([0.0, 2.0, world.rank]).astype(dtype)
    address = tensor.data_ptr()
    world.allreduce(tensor)
    assert tensor.data_ptr() == address
    assert tensor.astype("float32").tolist() == ([0, 1, 1] if dtype == "bool" else [0, 6, 3])


def test_a_view_changes_its_own_elements_of_the_base(world):
    expected = np.arange(20.0).reshape(4, 5)
    base = paddle.to_tensor(expected)
    world.allreduce(base[1:, ::2].T)
    expected[1:, ::2] *= 3
    assert_array_equal(base.numpy(), expected)


def test_parameters_and_gradients_are_written_directly(world):
    layer = paddle.nn.Linear(2, 1, weight_attr=paddle.nn.initializer.Constant(world.rank))
    layer(paddle.full([1, 2], world.rank, "float32")).sum().backward()
    world.broadcast(layer.weight, 2)
    world.start.allreduce(layer.weight.grad, op="avg").wait()
    assert (layer.weight.tolist(), layer.weight.grad.tolist()) == ([[2], [2]], [[1], [1]])

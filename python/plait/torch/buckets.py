"""DDP's communication hooks: plait's own, and finding out whose is running."""

import inspect
import itertools
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import GradBucket
from torch.futures import Future

from plait.torch._loader import load
from plait.torch.group import backend_of

# Each bucket that moves holds a file descriptor, which a small one does not repay.
_LEAST_BYTES = 1 << 20


def shared_buckets_hook(group: dist.ProcessGroup | None, bucket: GradBucket) -> Future[Tensor]:
    """Averages the gradients: `model.register_comm_hook(model.process_group, hook)`.

    It first moves the bucket into memory that needs no staging. A storage can be given other
    memory, and all views of it follow. That is not done unasked, since a raw pointer would not.
    """
    gradients = bucket.buffer()
    # Outside a backward pass the bucket is a stand-in, made anew each step by a rank that joined.
    if torch._C._current_graph_task_id() != -1 and gradients.is_cpu and not gradients.is_sparse:
        _share(gradients, backend_of(group, gradients.device))
    work = dist.all_reduce(gradients, dist.ReduceOp.AVG, group, async_op=True)
    assert work is not None
    averaged: Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
    return averaged


def _share(gradients: Tensor, backend: Any) -> None:
    storage = gradients.untyped_storage()
    # One that cannot be resized has moved already, or NumPy has a pointer into it.
    if backend is not None and storage.resizable() and storage.nbytes() >= _LEAST_BYTES:
        shared = torch.from_numpy(backend.comm.empty(storage.nbytes(), np.uint8))
        shared.untyped_storage().copy_(storage)
        load().take_memory(gradients, shared)


# DDP makes a new bucket object for each call of a hook.
_run_numbers: WeakKeyDictionary[GradBucket, int] = WeakKeyDictionary()
_unused_numbers = itertools.count(1)


def number_of_hook_run() -> int:
    """For the native module: numbers the call of a hook that this thread is in, or gives 0.

    DDP requires a hook to have a parameter named `bucket`.
    """
    frame = inspect.currentframe()
    while frame:
        code = frame.f_code
        if "bucket" in code.co_varnames[: code.co_argcount]:
            bucket = frame.f_locals.get("bucket")
            if isinstance(bucket, GradBucket):
                return _run_numbers.setdefault(bucket, next(_unused_numbers))
        frame = frame.f_back
    return 0

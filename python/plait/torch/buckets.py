"""A hook for DDP that moves its gradient buckets into memory that needs no staging.

DDP cannot ask a Python backend for memory. But a storage can be given other memory, and the bucket
and all views of it follow. That is not done unasked, since a raw pointer would not follow.
"""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import GradBucket
from torch.futures import Future

from plait.communicator import Communicator
from plait.torch.work import is_in_backward, this_thread

# Each bucket that moves holds a file descriptor, which a small one does not repay.
_LEAST_BYTES = 1 << 20


def shared_buckets_hook(group: dist.ProcessGroup | None, bucket: GradBucket) -> Future[Tensor]:
    """Averages the gradients: `model.register_comm_hook(model.process_group, hook)`."""
    gradients = bucket.buffer()
    backend = (group or dist.distributed_c10d._get_default_group())._get_backend(gradients.device)
    # Outside a backward pass the bucket is a stand-in, made anew each step by a rank that joined.
    if hasattr(backend, "comm") and is_in_backward() and not gradients.is_sparse:
        _share(gradients.untyped_storage(), backend.comm)
    work = dist.all_reduce(gradients, dist.ReduceOp.AVG, group, async_op=True)
    assert work is not None
    averaged: Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
    this_thread.hook_ended = None  # the callback issues nothing, so the next bucket need not wait
    return averaged


def _share(storage: torch.UntypedStorage, comm: Communicator) -> None:
    # One that cannot be resized has moved already, or NumPy has a pointer into it.
    if storage.resizable() and storage.nbytes() >= _LEAST_BYTES:
        shared = torch.from_numpy(comm.empty(storage.nbytes(), np.uint8)).untyped_storage()
        shared.copy_(storage)
        storage._swap_data_ptr_(shared)  # type: ignore[attr-defined]

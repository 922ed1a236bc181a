"""DDP's gradients, compressed between hosts with error feedback."""

from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import GradBucket
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel

from plait._core import Request
from plait.torch.group import communicator


def compress_gradients(model: DistributedDataParallel, form: str = "int8") -> None:
    """Registers a communication hook that averages the gradients as "int8" or as "bfloat16".

    Every rank calls it. What a step drops is added to the next, which takes a float32 copy of the
    gradients on each rank.
    """
    # It sends no values, but a wrong form, or ranks that differ, are found out here.
    communicator(model.process_group).allreduce(torch.empty(0), compress=form)
    model.register_comm_hook(_State(model.process_group, form), _compression_hook)


class _State:
    def __init__(self, group: dist.ProcessGroup, form: str) -> None:
        self.group = group
        self.form = form
        self.waiter = ThreadPoolExecutor(1, "plait-compression")
        self._residuals: dict[int, tuple[list[int], Tensor]] = {}

    def residual_of(self, bucket: GradBucket) -> Tensor:
        """DDP deals the parameters to its buckets anew after the first step."""
        layout = [parameter.data_ptr() for parameter in bucket.parameters()]
        known = self._residuals.get(bucket.index())
        if known is None or known[0] != layout:
            known = layout, torch.zeros(bucket.buffer().numel(), dtype=torch.float32)
            self._residuals[bucket.index()] = known
        return known[1]


def _compression_hook(state: _State, bucket: GradBucket) -> Future[Tensor]:
    gradients = bucket.buffer()
    if gradients.is_sparse or not gradients.is_cpu:
        work = dist.all_reduce(gradients.div_(state.group.size()), group=state.group, async_op=True)
        assert work is not None
        exact: Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
        return exact
    request = communicator(state.group).start.allreduce(
        gradients, op="avg", compress=state.form, residual=state.residual_of(bucket)
    )
    ended: Future[Request] = Future()
    # An exception reaches DDP only from a callback, which runs on the thread that sets the result.
    averaged: Future[Tensor] = ended.then(lambda _: _after(request, gradients))
    state.waiter.submit(ended.set_result, request)
    return averaged


def _after(request: Request, gradients: Tensor) -> Tensor:
    request.wait()
    return gradients

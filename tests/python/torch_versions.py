"""One name for each thing that PyTorch has renamed since the oldest release that plait supports."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional


def _newest(module, *names):
    return next(getattr(module, name) for name in names if hasattr(module, name))


all_gather_single = _newest(dist, "all_gather_single", "all_gather_into_tensor")
reduce_scatter_single = _newest(dist, "reduce_scatter_single", "reduce_scatter_tensor")
functional_all_gather = _newest(functional, "all_gather_single", "all_gather_tensor")
functional_reduce_scatter = _newest(functional, "reduce_scatter_single", "reduce_scatter_tensor")


def barrier(group, timeout, async_op=False):
    """`dist.barrier`, which has not always taken a timeout."""
    options = dist.BarrierOptions()
    options.device, options.asyncOp = torch.device("cpu"), async_op
    if timeout is not None:
        options.timeout = timeout
    work = group.barrier(options)
    if async_op:
        return work
    return work and work.wait()


def needs_pytorch(version, reason):
    return pytest.mark.skipif(
        torch.__version__ < version, reason=f"before PyTorch {version}, {reason}"
    )

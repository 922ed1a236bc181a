"""PyTorch's tensors and lists of them, in the forms that plait's calls take."""

from collections.abc import Sequence

import torch
from torch import Tensor

HALF_COMPLEX = (torch.complex32, torch.bcomplex32)

# DLPack has no codes for these.
_STAND_INS = {
    torch.bits1x8: torch.uint8,
    torch.bits2x4: torch.uint8,
    torch.bits4x2: torch.uint8,
    torch.bits8: torch.uint8,
    torch.bits16: torch.uint16,
}
_UNEXPORTABLE = frozenset((*HALF_COMPLEX, *_STAND_INS))


def plain(tensor: Tensor) -> Tensor:
    """A view of the same memory that autograd does not follow and DLPack can describe."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.dtype not in _UNEXPORTABLE:
        return tensor
    if tensor.is_complex():
        return torch.view_as_real(tensor)
    return tensor.view(_STAND_INS[tensor.dtype])


def scaled(tensor: Tensor, factor: float | Tensor | None) -> Tensor:
    return tensor if factor is None else (tensor * factor).to(tensor.dtype).view(tensor.shape)


def copy(destination: Tensor, source: Tensor) -> None:
    """In row-major order, between plain tensors of one dtype and length."""
    if source.element_size() == 1:  # PyTorch cannot copy most of its narrow dtypes as they are
        destination, source = destination.view(torch.uint8), source.view(torch.uint8)
    shape = destination.shape
    destination.copy_(source if source.shape == shape else source.reshape(shape))


class Blocks:
    """A list with a tensor for each rank, and one flat tensor that has room for them all."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = [plain(tensor) for tensor in tensors]
        self.counts = [tensor.numel() for tensor in self._tensors]
        self.flat = self._tensors[0].new_empty(sum(self.counts))

    @property
    def uneven_counts(self) -> list[int] | None:
        return None if len(set(self.counts)) == 1 else self.counts

    def pack(self) -> Tensor:
        for tensor, block in zip(self._tensors, self._split(), strict=True):
            copy(block.view(tensor.shape), tensor)
        return self.flat

    def unpack(self) -> None:
        for tensor, block in zip(self._tensors, self._split(), strict=True):
            copy(tensor, block)

    def _split(self) -> Sequence[Tensor]:
        return self.flat.split_with_sizes(self.counts)

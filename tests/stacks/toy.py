"""The seeded model and data of the programs here, and the way in which they print results."""

import hashlib
import json
import os

import torch
from torch import nn
from torch.utils.data import TensorDataset


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(16, 64), nn.Tanh(), nn.Linear(64, 1))


def dataset(samples=64):
    x = torch.randn(samples, 16, generator=torch.Generator().manual_seed(1))
    return TensorDataset(x, x.sum(1, keepdim=True).sin())


def shard(rank):
    """The inputs and targets of one of two ranks."""
    return dataset()[rank::2]


def digest(tensors):
    """It differs if any bit of the tensors does. All ranks must call it for a DTensor."""
    hashed = hashlib.sha256()
    for tensor in tensors:
        whole = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
        hashed.update(whole.detach().flatten().view(torch.uint8).numpy())
    return hashed.hexdigest()[:16]


def report(rank, **results):
    """One write for each result, so that other processes' output cannot get into its line."""
    for name, value in results.items():
        line = json.dumps(value, default=lambda tensor: tensor.tolist())
        os.write(1, f"\nresult of rank {rank}: {name} = {line}\n".encode())

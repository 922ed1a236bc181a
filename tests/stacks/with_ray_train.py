"""Ray Train trains on two workers."""

import os

import ray
import ray.train.torch
import torch
import toy
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader


def train():
    model = ray.train.torch.prepare_model(toy.model())
    batches = ray.train.torch.prepare_data_loader(DataLoader(toy.dataset(), batch_size=4))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    losses = []
    for x, y in batches:
        optimizer.zero_grad()
        loss = mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    results = [None, None]
    torch.distributed.all_gather_object(
        results, {"losses": losses, "weights": toy.digest(model.parameters())}
    )
    os.makedirs("checkpoint", exist_ok=True)
    ray.train.report({"ranks": results}, ray.train.Checkpoint.from_directory("checkpoint"))


ray.cloudpickle.register_pickle_by_value(toy)
ray.init()
result = ray.train.torch.TorchTrainer(
    train,
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(storage_path=os.path.abspath("output")),
).fit()
for rank, results in enumerate(result.metrics["ranks"]):
    toy.report(rank, **results)

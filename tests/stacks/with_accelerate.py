"""A training loop under Accelerate, with accumulated gradients, metrics and a checkpoint."""

import torch
import toy
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object, set_seed
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
rank = accelerator.process_index
model = toy.model()
set_seed(0)
model, optimizer, training, validation = accelerator.prepare(
    model,
    torch.optim.AdamW(model.parameters(), lr=0.01),
    DataLoader(toy.dataset(), batch_size=4, shuffle=True),
    DataLoader(toy.dataset(13), batch_size=4),  # which does not divide among the ranks
)

losses = []
for _ in range(2):
    for x, y in training:
        with accelerator.accumulate(model):
            loss = mse_loss(model(x), y)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        losses.append(accelerator.reduce(loss.detach(), "mean"))

accelerator.save_state("output")
accelerator.wait_for_everyone()
accelerator.load_state("output")

with torch.no_grad():
    predictions = torch.cat([accelerator.gather_for_metrics(model(x)) for x, _ in validation])
assert len(predictions) == 13

toy.report(
    rank,
    losses=losses,
    predictions=predictions,
    weights=toy.digest(model.parameters()),
    padded=accelerator.gather(accelerator.pad_across_processes(torch.ones(1 + rank))),
    gathered=gather_object([f"from {rank}"]),
    broadcast=broadcast_object_list([f"from {rank}"], from_process=1),
)
accelerator.end_training()

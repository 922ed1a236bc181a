"""FSDP2 goes on training while async_save writes a checkpoint, from a thread and from a process."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import toy
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType
from torch.distributed.fsdp import fully_shard
from torch.nn.functional import mse_loss


def main():
    dist.init_process_group()
    # The thread that saves must not issue collectives in the group that trains.
    saving_group = dist.new_group(backend="gloo")
    model = fully_shard(toy.model())
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    x, y = toy.shard(dist.get_rank())

    for way in AsyncCheckpointerType:
        folder, saved, losses = f"output/{way.value}", toy.digest(model.parameters()), []
        saving = dcp.async_save(
            get_model_state_dict(model),
            checkpoint_id=folder,
            process_group=saving_group,
            async_checkpointer_type=way,
        )
        for _ in range(10):
            optimizer.zero_grad()
            loss = mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        saving.result()
        assert toy.digest(model.parameters()) != saved

        state = get_model_state_dict(model)
        dcp.load(state, checkpoint_id=folder)
        set_model_state_dict(model, state)
        assert toy.digest(model.parameters()) == saved
        toy.report(dist.get_rank(), **{way.value: losses})
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

"""DeepSpeed trains with each stage of ZeRO, and saves and loads a checkpoint."""

import deepspeed
import torch
import toy
from torch.nn.functional import mse_loss


def train(stage, dtype):
    model = toy.model()
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters(), lr=0.01),
        config={
            "train_micro_batch_size_per_gpu": 32,
            "gradient_clipping": 1.0,
            "bf16": {"enabled": dtype == torch.bfloat16},
            "zero_optimization": {
                "stage": stage,
                "reduce_bucket_size": 1000,
                "allgather_bucket_size": 1000,
                "stage3_param_persistence_threshold": 0,
            },
        },
    )
    x, y = (each.to(dtype) for each in toy.shard(engine.global_rank))
    losses = []
    for step in range(6):
        loss = mse_loss(engine(x), y)
        engine.backward(loss)
        engine.step()
        losses.append(loss.item())
        if step == 2:
            engine.save_checkpoint("output")
            engine.load_checkpoint("output")
    assert losses[-1] < losses[0]
    with deepspeed.zero.GatheredParameters(list(model.parameters())):
        results = {"losses": losses, "weights": toy.digest(model.parameters())}
    toy.report(engine.global_rank, **{f"stage {stage} in {dtype}": results})


deepspeed.init_distributed()
for stage in (1, 2, 3):
    for dtype in (torch.float32, torch.bfloat16):
        train(stage, dtype)
torch.distributed.destroy_process_group()

"""Fine-tunes distilgpt2 with DistributedDataParallel, on plait or on gloo.

    torchrun --nproc-per-node 2 finetune.py --backend plait

It needs the package transformers. Only --compress uses more of plait than the backend's name.
"""

import argparse
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import GradBucket
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoModelForCausalLM, AutoTokenizer

Span = tuple[float, float]


def timed_average(spans: list[Span], bucket: GradBucket) -> Future[torch.Tensor]:
    """Does what DDP does with a bucket of gradients, and notes when it began and ended."""
    gradients = bucket.buffer().div_(dist.get_world_size())
    start = time.perf_counter()

    def note(future: Future[list[torch.Tensor]]) -> torch.Tensor:
        spans.append((start, time.perf_counter()))
        return future.value()[0]

    future: Future[list[torch.Tensor]] = dist.all_reduce(gradients, async_op=True).get_future()
    return future.then(note)


def covered(spans: list[Span]) -> float:
    """For how long at least one of the spans went on."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Fine-tunes a language model with DDP.")
    parser.add_argument("--backend", choices=["plait", "gloo"], default="plait")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--text", type=Path, help="to train on; by default Python's reference")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--tokens", type=int, default=32, help="for each rank in each step")
    parser.add_argument("--compress", choices=["none", "bfloat16", "int8"], default="none")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    dist.init_process_group(options.backend)
    rank, size = dist.get_rank(), dist.get_world_size()

    text = options.text.read_text() if options.text else topics["types"]
    tokens = torch.tensor(AutoTokenizer.from_pretrained(options.model).encode(text, verbose=False))
    if len(tokens) < options.tokens:
        raise SystemExit(f"the text has {len(tokens)} tokens, fewer than one step takes")
    samples = tokens.unfold(0, options.tokens, options.tokens)

    model = DistributedDataParallel(
        AutoModelForCausalLM.from_pretrained(options.model).train(), gradient_as_bucket_view=True
    )
    spans: list[Span] = []
    if options.compress == "none":
        model.register_comm_hook(spans, timed_average)
    else:
        import plait.torch

        plait.torch.compress_gradients(model, options.compress)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    torch.manual_seed(rank)

    for step in range(options.steps):
        batch = samples[None, (step * size + rank) % len(samples)]
        spans.clear()
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = model(batch, labels=batch).loss
        loss.backward()
        optimizer.step()
        seconds = time.perf_counter() - start
        total = loss.detach()
        dist.all_reduce(total)
        if rank == 0:
            communicating = f", communicating {covered(spans):.3f} s" if spans else ""
            print(f"step {step + 1}: loss {total / size:.4f}, {seconds:.3f} s{communicating}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

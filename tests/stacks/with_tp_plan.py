"""Transformers divides a small Llama between the ranks, which generate and compute gradients."""

import os

import torch
import toy
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM
from transformers.distributed import DistributedConfig

rank = int(os.environ["RANK"])
torch.manual_seed(0)
whole = LlamaForCausalLM(
    LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
)
folder = f"output/{rank}"
whole.save_pretrained(folder)
model = AutoModelForCausalLM.from_pretrained(
    folder, distributed_config=DistributedConfig(tp_plan="auto")
)

prompt = torch.randint(64, (2, 8))
output = model(prompt, labels=prompt)
torch.testing.assert_close(output.logits, whole(prompt).logits)
output.loss.backward()
toy.report(
    rank,
    loss=output.loss,
    logits=toy.digest([output.logits]),
    gradients=toy.digest(each.grad for each in model.parameters()),
    tokens=model.generate(prompt, max_new_tokens=8, do_sample=False),
)
torch.distributed.destroy_process_group()

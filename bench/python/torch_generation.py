"""Greedy generation by distilgpt2 under tensor parallelism, ready to be timed.

The layers are divided as in Megatron-LM: each rank has some of the attention heads, a part of the
feed-forward layer and a part of the vocabulary. So a token costs two all_reduce calls for each
layer, and one all_gather.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

from timing import TimedCall

MODEL = "distilbert/distilgpt2"
PROMPT = "The processes of a job"
NEW_TOKENS = 24


class Shard:
    """This rank's part of a GPT-2 model of the package transformers. Without a group, all of it."""

    def __init__(self, model: Any, group: Any) -> None:
        self._group, self._body = group, model.transformer
        self._rank: int = group.rank() if group else 0
        self._ranks: int = group.size() if group else 1
        self._heads = model.config.n_head // self._ranks
        self._layers = [self._divide(layer) for layer in self._body.h]
        vocabulary = model.lm_head.weight
        self._vocabulary = self._mine(vocabulary, 0)
        self._first_word = self._rank * len(vocabulary.chunk(self._ranks)[0])

    def _mine(self, tensor: Tensor, dimension: int) -> Tensor:
        return tensor.chunk(self._ranks, dimension)[self._rank].contiguous()

    def _divide(self, layer: Any) -> list[Tensor]:
        def my_heads(tensor: Tensor) -> Tensor:
            return torch.cat([self._mine(third, -1) for third in tensor.chunk(3, -1)], -1)

        attention, mlp = layer.attn, layer.mlp
        return [
            my_heads(attention.c_attn.weight),
            my_heads(attention.c_attn.bias),
            self._mine(attention.c_proj.weight, 0),
            self._mine(mlp.c_fc.weight, -1),
            self._mine(mlp.c_fc.bias, -1),
            self._mine(mlp.c_proj.weight, 0),
        ]

    def _sum(self, partial: Tensor) -> Tensor:
        if self._group:
            dist.all_reduce(partial, group=self._group)
        return partial

    def _likeliest(self, x: Tensor) -> int:
        logit, word = (self._vocabulary @ x).max(0)
        best = torch.tensor([logit, word + self._first_word])
        bests = torch.empty(self._ranks, 2) if self._group else best[None]
        if self._group:
            dist.all_gather(list(bests), best, self._group)
        return int(bests[bests[:, 0].argmax(), 1])

    def _next_token(self, tokens: list[int], start: int, cache: Tensor) -> int:
        """`cache` has the keys and values of the tokens before `start`."""
        body, end = self._body, len(tokens)
        x = body.wte.weight[tokens[start:]] + body.wpe.weight[start:end]
        for layer, weights, memory in zip(body.h, self._layers, cache, strict=True):
            qkv, qkv_bias, projection, up, up_bias, down = weights
            heads = torch.addmm(qkv_bias, layer.ln_1(x), qkv).view(len(x), 3, self._heads, -1)
            heads = heads.permute(1, 2, 0, 3)
            memory[:, :, start:end] = heads[1:]
            keys, values = memory[:, :, :end]
            mixed = functional.scaled_dot_product_attention(
                heads[0], keys, values, is_causal=start == 0
            )
            x = x + self._sum(mixed.transpose(0, 1).flatten(1) @ projection)
            x += layer.attn.c_proj.bias
            hidden = functional.gelu(torch.addmm(up_bias, layer.ln_2(x), up), approximate="tanh")
            x = x + self._sum(hidden @ down) + layer.mlp.c_proj.bias
        return self._likeliest(body.ln_f(x[-1]))

    @torch.inference_mode()
    def generate(self, prompt: list[int]) -> list[int]:
        tokens, start = list(prompt), 0
        width = self._body.config.n_embd // self._body.config.n_head
        cache = torch.empty(len(self._layers), 2, self._heads, len(prompt) + NEW_TOKENS, width)
        for _ in range(NEW_TOKENS):
            tokens.append(self._next_token(tokens, start, cache))
            start = len(tokens) - 1
        return tokens


def generations(groups: dict[str, Any]) -> dict[str, TimedCall]:
    """Each must give the tokens that transformers does. For a group of None, rank 0 works alone."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL).eval().requires_grad_(False)
    prompt = AutoTokenizer.from_pretrained(MODEL).encode(PROMPT)
    expected = list(prompt)
    for _ in range(NEW_TOKENS):
        expected.append(int(model(torch.tensor([expected])).logits[0, -1].argmax()))

    def timed(group: Any) -> TimedCall:
        if group is None and dist.get_rank() != 0:
            return TimedCall(lambda: None, lambda: None, lambda: True)
        shard, tokens = Shard(model, group), list[int]()
        return TimedCall(
            tokens.clear, lambda: tokens.extend(shard.generate(prompt)), lambda: tokens == expected
        )

    return {name: timed(group) for name, group in groups.items()}

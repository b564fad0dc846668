"""The example's distilgpt2 on 256 tokens, against the transformers library. It downloads 350 MB."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.cases import OURS, Call, Contestant, Race
from benchmarks.peers import load_torch
from benchmarks.sizes import scaled

NEEDS = ["torch", "transformers"]


def _prepared(is_ours: bool, count: int, gradient: bool) -> Call:
    from transformers import GPT2LMHeadModel

    from examples.gpt2 import GPT2, stacked

    torch, model = load_torch(), GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    tokens = torch.randint(5000, (count,), generator=torch.Generator().manual_seed(0))
    weights = dict(model.transformer.named_parameters())
    if is_ours:
        weights = stacked(weights, model.config.n_layer, model.config.n_head)
        weights = {name: each.detach().requires_grad_() for name, each in weights.items()}

    @torch.set_grad_enabled(gradient)
    def step() -> Any:
        if is_ours:
            logits, loss = GPT2(tokens=tokens, **weights)
        else:
            output = model(tokens[None], labels=tokens[None], use_cache=False)
            logits, loss = output.logits[0], output.loss
        if not gradient:
            return logits, loss
        gradients = dict(zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True))
        return loss, gradients["places" if is_ours else "wpe.weight"]

    return step


def cases(options: Namespace) -> Iterator[Race]:
    contestants = [
        Contestant(OURS, partial(_prepared, True), NEEDS, role="ours"),
        Contestant("transformers", partial(_prepared, False), NEEDS),
    ]
    for name, gradient in (("logits and loss", False), ("with all gradients", True)):
        inputs = partial(dict, count=scaled(256, options.scale), gradient=gradient)
        yield Race(name, inputs, contestants, {"target": 1.2}, tolerance=2e-3)

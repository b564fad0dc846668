"""The loss of a stack of LSTM layers with diagonal weights on one sequence, and its gradient."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import OURS
from benchmarks.gradbench.problem import Inputs, Problem, is_torch, our_gradient, their_gradient
from benchmarks.peers import Function, load_jax

SOURCE = """
h[l,i] := state[l,0,i]
c[l,i] := state[l,1,i]
for t in range(size(text, 0) - 1):
    x[i] := text[t,i]*extra[0,i]
    for layer in range(size(W, 0)):
        forget[i] := sigmoid(x[i]*W[layer,0,i] + B[layer,0,i])
        admit[i] := sigmoid(h[layer,i]*W[layer,1,i] + B[layer,1,i])
        emit[i] := sigmoid(x[i]*W[layer,2,i] + B[layer,2,i])
        change[i] := tanh(h[layer,i]*W[layer,3,i] + B[layer,3,i])
        cell[i] := c[layer,i]*forget[i] + admit[i]*change[i]
        x[i] := emit[i]*tanh(cell[i])
        c[layer,i] = cell[i]
        h[layer,i] = x[i]
    top[t,i] := x[i]
y[s,i] := top[s,i]*extra[1,i] + extra[2,i]
total[s] := log(sum[i](exp(y[s,i])) + 2)
loss := -mean[s,i](text[s+1,i]*(y[s,i] - total[s]))
"""
_BITS = 14


def draw(random: np.random.Generator, layers: int, characters: int) -> Inputs:
    return {
        "W": random.random((layers, 4, _BITS)),
        "B": random.random((layers, 4, _BITS)),
        "extra": random.random((3, _BITS)),
        "state": random.random((layers, 2, _BITS)),
        "text": random.integers(2, size=(characters, _BITS)).astype(float),
    }


def separate(xp: Any, sigmoid: Function, w: Any, b: Any, x: Any, h: Any) -> Any:
    return (
        sigmoid(x * w[0] + b[0]),
        sigmoid(h * w[1] + b[1]),
        sigmoid(x * w[2] + b[2]),
        xp.tanh(h * w[3] + b[3]),
    )


def stacked(xp: Any, sigmoid: Function, w: Any, b: Any, x: Any, h: Any) -> Any:
    """One product for the four gates, which shortens the backward loop."""
    gates = xp.stack([x, h, x, h]) * w + b
    return *sigmoid(gates[:3]), xp.tanh(gates[3])


def objective(gates: Function, xp: Any, W: Any, B: Any, extra: Any, state: Any, text: Any) -> Any:
    sigmoid = xp.sigmoid if is_torch(xp) else load_jax().nn.sigmoid
    # Separate gates take their rows once, outside the loop.
    layers = [(w, b) if gates is stacked else (tuple(w), tuple(b)) for w, b in zip(W, B, strict=True)]

    def step(old: list[Any], x: Any) -> tuple[list[Any], Any]:
        new = []
        for (w, b), (h, c) in zip(layers, old, strict=True):
            forget, admit, emit, change = gates(xp, sigmoid, w, b, x, h)
            c = c * forget + admit * change
            x = emit * xp.tanh(c)
            new.append((x, c))
        return new, x

    states, inputs = [tuple(each) for each in state], text[:-1] * extra[0]
    if is_torch(xp):
        outputs = []
        for x in inputs:
            states, output = step(states, x)
            outputs.append(output)
        top = xp.stack(outputs)
    else:
        _, top = load_jax().lax.scan(step, states, inputs)
    y = top * extra[1] + extra[2]
    return -(text[1:] * (y - xp.log(xp.exp(y).sum(1) + 2)[:, None])).mean()


_STACKED, _SEPARATE = partial(objective, stacked), partial(objective, separate)
PROBLEM = Problem(
    "lstm",
    draw,
    [{"layers": 2, "characters": 1024}, {"layers": 4, "characters": 4096}],
    "characters",
    {OURS: [SOURCE], "torch": [_STACKED], "jax": [_STACKED, _SEPARATE]},
    our_gradient("W", "B", "extra"),
    their_gradient("W", "B", "extra"),
)

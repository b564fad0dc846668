"""Differentiate through a diagonal embedding that would take 320 GB if its zeros were stored."""

import tracemalloc

import numpy as np

import tensorcalc as tc

embedding = "y[i,i,k] := x[i,k]; s := y[i,j,k]^2"
x = np.random.default_rng(0).standard_normal((100_000, 4))

tracemalloc.start()
dx = tc.contract_grad(embedding, x=x)["x"]
_, peak = tracemalloc.get_traced_memory()
tracemalloc.stop()

print("The gradient is 2x:", np.allclose(dx, 2 * x))
print(f"Size of x in MB: {x.nbytes / 1e6:.1f}")
print(f"Peak allocation in MB: {peak / 1e6:.1f}")

softmax = "x[i,k] := exp(logits[i,k] - logsumexp[k](logits[i,k]))"
logits = x.astype(np.float32)
s, gradients = tc.value_and_grad(f"{softmax}; {embedding}", logits=logits)

p = tc.contract(softmax, logits=logits)
by_hand = 2 * p * (p - (p**2).sum(axis=1, keepdims=True))
print("Types after a float32 softmax:", s.dtype, gradients["logits"].dtype)
print("That gradient matches the chain rule:", np.allclose(gradients["logits"], by_hand, atol=1e-5))

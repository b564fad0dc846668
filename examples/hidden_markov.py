"""A hidden Markov model of a noisy signal that jumps between levels, fitted by Baum-Welch and decoded.

Only the forward algorithm is written: the expected counts that Baum-Welch needs are its gradient. A short
stretch is checked against a list of all its paths. `--output` needs matplotlib.
"""

import argparse
from itertools import product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

import tensorcalc as tc

# A[i,j] is the logarithm of the chance of going from state i to j, and B[t,j] that of seeing y[t] in state j.
EMISSIONS = "B[t,j] := -((y[t] - level[j])/spread[j])^2/2 - log(sqrt(2*pi)*spread[j])"

FORWARD = """
alpha[j] := B[0,j] - log(size(A, 0))
for t in range(1, size(B, 0)):
    alpha[j] := logsumexp[i](alpha[i] + A[i,j]) + B[t,j]
likelihood := logsumexp[j](alpha[j])
"""

# The gradient dA counts the expected jumps, and dB[t,j] is the chance of being in state j at time t.
REESTIMATE = """
A[i,j] := log(dA[i,j]/sum[k](dA[i,k]))
weight[t,j] := dB[t,j]/sum[u](dB[u,j])
level[j] := weight[t,j]*y[t]
spread[j] := weight[t,j]*(y[t] - level[j])^2 |> sqrt
return A, level, spread
"""

VITERBI = """
n := size(B, 0)
best[0,j] := B[0,j]
for t in range(1, n):
    best[t,j] := max[i](best[t-1,i] + A[i,j]) + B[t,j]
state := argmax[j](best[-1,j])
for t in reversed(range(n)):
    path[t] := state
    state := argmax[i](best[clamp(t-1),i] + A[i,$state])
return path
"""

LEVELS, SPREADS = np.array([-1.0, 0.3, 1.5]), np.array([0.5, 0.4, 0.6])
JUMPS = np.array([[0.95, 0.04, 0.01], [0.03, 0.94, 0.03], [0.02, 0.05, 0.93]])


def simulate(length: int) -> tuple[np.ndarray, np.ndarray]:
    random, states = np.random.default_rng(0), [0]
    while len(states) < length:
        states.append(random.choice(3, p=JUMPS[states[-1]]))
    return np.array(states), random.normal(LEVELS[states], SPREADS[states])


def fit(y: np.ndarray, rounds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    A, level, spread = np.log(np.full((3, 3), 1 / 3)), np.quantile(y, [0.1, 0.5, 0.9]), np.ones(3)
    for _ in range(rounds):
        counts = tc.contract_grad(FORWARD, A=A, B=tc.contract(EMISSIONS, y=y, level=level, spread=spread))
        A, level, spread = tc.contract(REESTIMATE, dA=counts["A"], dB=counts["B"], y=y)
    return A, level, spread


def by_enumeration(y: np.ndarray, A: np.ndarray, level: np.ndarray, spread: np.ndarray) -> tuple:
    """The log-likelihood, the chance of each state at each time, and the likeliest path."""
    paths = np.array(list(product(range(3), repeat=len(y))))
    scores = A[paths[:, :-1], paths[:, 1:]].sum(1) + norm.logpdf(y, level[paths], spread[paths]).sum(1)
    chances = np.tensordot(np.exp(scores - logsumexp(scores)), np.eye(3)[paths], 1)
    return logsumexp(scores) - np.log(3), chances, paths[scores.argmax()]


def plot(y: np.ndarray, true: np.ndarray, decoded: np.ndarray, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(y, ".", color="0.6", markersize=3, label="signal")
    axes.plot(true, color="k", linewidth=3, alpha=0.3, drawstyle="steps-mid", label="true level")
    axes.plot(decoded, color="C3", linewidth=1, drawstyle="steps-mid", label="fitted and decoded")
    axes.set(xlabel="time")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=5000, help="of the signal (%(default)s)")
    parser.add_argument("--rounds", type=int, default=50, help="of Baum-Welch (%(default)s)")
    parser.add_argument("--output", help="a file to plot its start in, such as hidden_markov.png")
    options = parser.parse_args()
    states, y = simulate(options.length)
    A, level, spread = fit(y, options.rounds)
    B = tc.contract(EMISSIONS, y=y, level=level, spread=spread)
    decoded = tc.contract(VITERBI, A=A, B=B)
    print(f"Fitted levels: {level.round(3).tolist()}\nTrue levels: {LEVELS.tolist()}")
    print(f"Share of states decoded rightly: {np.mean(decoded == states):.3f}")

    # Every 20th point makes a short signal with many jumps, which is a harder check than a calm stretch.
    few = slice(0, 180, 20)
    likelihood, slopes = tc.value_and_grad(FORWARD, A=A, B=B[few])
    their_likelihood, chances, path = by_enumeration(y[few], A, level, spread)
    print(f"Log-likelihood of a few points: {likelihood:.10f}")
    print(f"The same by enumeration: {their_likelihood:.10f}")
    print(f"Their likeliest path: {tc.contract(VITERBI, A=A, B=B[few]).tolist()}")
    print(f"That path by enumeration: {path.tolist()}")
    print(f"Largest error in the chances of their states: {abs(slopes['B'] - chances).max():.1e}")
    if options.output:
        plot(y[:500], LEVELS[states[:500]], level[decoded[:500]], options.output)


if __name__ == "__main__":
    main()

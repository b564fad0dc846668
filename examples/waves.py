"""Full-waveform inversion: find the speed of sound inside a ring of sensors from what they record.

The wave equation and the misfit are one program, whose gradient runs the time loop backwards. The recordings
come from a separate solver in NumPy, which also checks that gradient. `--output` needs matplotlib.
"""

import argparse
from typing import Any

import numpy as np
from scipy.ndimage import laplace
from scipy.optimize import minimize

import tensorcalc as tc

# u'' + 2*damping*u' = c²∇²u by leapfrog, for all shots s at once. A cell and a time step are 1 long.
MISFIT = """
u := zeros(size(sources, 0), size(c, 0), size(c, 1))
before := zeros_like(u)
misfit := 0
for t in range(size(pulse, 0)):
    laplacian[s,x,y] := u[s,pad(x-1),y] + u[s,pad(x+1),y] + u[s,x,pad(y-1)] + u[s,x,pad(y+1)] - 4*u[s,x,y]
    after[s,x,y] := (2*u[s,x,y] - (1 - damping[x,y])*before[s,x,y] + c[x,y]^2*laplacian[s,x,y])
        / (1 + damping[x,y])
    after[s,sources[s,0],sources[s,1]] += pulse[t]
    before[s,x,y] := u[s,x,y]
    u[s,x,y] := after[s,x,y]
    misfit += (u[s,sensors[r,0],sensors[r,1]] - recorded[t,s,r])^2
"""

BACKGROUND = 0.5


def experiment(side: int, shots: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The true speeds, with a fast disc and a slow bar, and all that the experimenter knows."""
    x, y = np.meshgrid(*2 * [np.linspace(-1, 1, side)], indexing="ij")
    disc, bar = np.hypot(x + 0.2, y + 0.15) < 0.22, (abs(x - 0.25) < 0.1) & (abs(y - 0.05) < 0.35)

    def ring(count: int) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        return np.rint((side - 1) / 2 * (1 + 0.72 * np.c_[np.cos(angles), np.sin(angles)])).astype(int)

    phase = ((np.arange(3 * side) - 16) / 5) ** 2
    return BACKGROUND * (1 + 0.1 * disc - 0.1 * bar), {
        "damping": 4 * np.clip(np.maximum(abs(x), abs(y)) - 0.78, 0, None) ** 2,
        "pulse": (1 - 2 * phase) * np.exp(-phase),
        "sources": ring(shots),
        "sensors": ring(40),
    }


def record(c: np.ndarray, damping: Any, pulse: Any, sources: Any, sensors: Any) -> np.ndarray:
    """What the sensors hear, without tensorcalc."""
    u, before, heard = *np.zeros((2, len(sources), *c.shape)), []
    for push in pulse:
        pull = c**2 * laplace(u, mode="constant", axes=(1, 2))
        u, before = (2 * u - (1 - damping) * before + pull) / (1 + damping), u
        u[range(len(sources)), *sources.T] += push
        heard.append(u[:, *sensors.T])
    return np.array(heard)


def invert(start: np.ndarray, iterations: int, **known: np.ndarray) -> np.ndarray:
    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        misfit, slopes = tc.value_and_grad(MISFIT, c=flat.reshape(start.shape), **known, wrt="c")
        return misfit, slopes["c"].ravel()

    # Leapfrog is unstable at speeds above 1/√2.
    bounds, options = [(0.3, 0.7)] * start.size, {"maxiter": iterations}
    found = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.x.reshape(start.shape)


def plot(true: np.ndarray, found: np.ndarray, recorded: np.ndarray, sensors: np.ndarray, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    middle.imshow(recorded[:, 0], cmap="gray", aspect="auto", vmin=-0.2, vmax=0.2, interpolation="nearest")
    middle.set(title="recordings of one shot", xlabel="sensor", ylabel="time step")
    for axes, c, title in (left, true, "true speeds, and the sensors"), (right, found, "recovered speeds"):
        image = axes.imshow(c, cmap="RdBu_r", vmin=0.43, vmax=0.57)
        axes.set(title=title, xticks=[], yticks=[])
    left.plot(sensors[:, 1], sensors[:, 0], "k.", markersize=4)
    figure.colorbar(image)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=64, help="cells along a side (%(default)s)")
    parser.add_argument("--shots", type=int, default=8, help="sources, fired one by one (%(default)s)")
    parser.add_argument("--iterations", type=int, default=40, help="of L-BFGS (%(default)s)")
    parser.add_argument("--output", help="a file to draw the speeds in, such as waves.png")
    options = parser.parse_args()
    true, known = experiment(options.side, options.shots)
    recorded, start = record(true, **known), np.full_like(true, BACKGROUND)

    way = np.random.default_rng(0).standard_normal(true.shape)
    slopes = tc.contract_grad(MISFIT, c=start, recorded=recorded, **known, wrt="c")
    up, down = (np.sum((record(start + step * way, **known) - recorded) ** 2) for step in (1e-6, -1e-6))
    print(f"Slope of the misfit along a random direction: {np.vdot(slopes['c'], way):.8g}")
    print(f"The same by finite differences in NumPy: {(up - down) / 2e-6:.8g}", flush=True)

    found = invert(start, options.iterations, recorded=recorded, **known)
    print(f"Error of the speeds, before: {np.linalg.norm(start - true):.4f}")
    print(f"Error of the speeds, after: {np.linalg.norm(found - true):.4f}")
    if options.output:
        plot(true, found, recorded, known["sensors"], options.output)


if __name__ == "__main__":
    main()

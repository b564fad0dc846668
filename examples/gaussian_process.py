"""Regression with a Gaussian process: fit its kernel to noisy points, and draw curves from the posterior.

The gradient of the marginal likelihood goes through a Cholesky factor and a triangular solve. SciPy checks
the fit and the posterior. `--output` needs matplotlib.
"""

import argparse

import numpy as np
from scipy import linalg, optimize, stats

import tensorcalc as tc

# theta holds the logarithms of the kernel's height and width, and of the noise.
FACTOR = """
kernel(a, b, height, width) := height^2*exp(-((a - b)/width)^2/2)
height := exp(theta[0]); width := exp(theta[1]); noise := exp(theta[2])
L[i,j] := cholesky[i,j](kernel(x[i], x[j], height, width) + noise^2*(i == j))
z[j] := solve(L[i,j], y[i], lower=True)
"""

#: Minus the logarithm of the marginal likelihood.
LOSS = FACTOR + "loss := sum[i](z[i]^2/2 + log(L[i,i]) + log(2*pi)/2)"

# The covariance of a smooth curve is singular to rounding, so it gets a small ridge before it is factored.
POSTERIOR = f"""{FACTOR}
K[i,p] := kernel(x[i], grid[p], height, width)
V[j,p] := solve(L[i,j], K[i,p], lower=True)
mean[p] := V[j,p]*z[j]
covariance[p,q] := kernel(grid[p], grid[q], height, width) - sum[j](V[j,p]*V[j,q])
root[p,q] := cholesky[p,q](covariance[p,q] + 1e-9*height^2*(p == q))
curves[n,p] := mean[p] + sum[q](root[p,q]*normal[n,q])
return mean, covariance, curves
"""


def truth(x: np.ndarray) -> np.ndarray:
    return np.sin(x) + np.sin(2.3 * x) / 2


def fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slopes = tc.value_and_grad(LOSS, theta=theta, x=x, y=y, wrt="theta")
        return loss, slopes["theta"]

    found = optimize.minimize(objective, [0, -1, -1], jac=True, bounds=[(-4, 2)] * 3)
    return found.x, found.fun


def by_scipy(theta: np.ndarray, x: np.ndarray, y: np.ndarray, grid: np.ndarray) -> tuple:
    """The loss, and the posterior's mean and covariance, as parts of one joint normal distribution."""
    (height, width, noise), both, n = np.exp(theta), np.r_[x, grid], len(x)
    joint = height**2 * np.exp(-(np.subtract.outer(both, both) ** 2) / (2 * width**2))
    seen = joint[:n, :n] + noise**2 * np.eye(n)
    gain = linalg.solve(seen, joint[:n, n:]).T
    return -stats.multivariate_normal(cov=seen).logpdf(y), gain @ y, joint[n:, n:] - gain @ joint[:n, n:]


def plot(x: np.ndarray, y: np.ndarray, grid: np.ndarray, curves: np.ndarray, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(grid, *np.quantile(curves, [0.025, 0.975], axis=0), alpha=0.15, label="95% of draws")
    axes.plot(grid, curves[:6].T, color="C0", linewidth=0.7, label=["six draws"] + 5 * ["_"])
    axes.plot(grid, truth(grid), "k--", linewidth=1, label="truth")
    axes.plot(x, y, "k.", label="data")
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=60, help="noisy observations (%(default)s)")
    parser.add_argument("--output", help="a file to plot the posterior in, such as gaussian_process.png")
    options = parser.parse_args()
    random, grid = np.random.default_rng(0), np.linspace(-6, 6, 150)
    x = random.uniform(1, 5, options.points) * random.choice([-1, 1], options.points)
    y = truth(x) + 0.15 * random.standard_normal(options.points)

    theta, loss = fit(x, y)
    normal = random.standard_normal((4000, len(grid)))
    mean, covariance, curves = tc.contract(POSTERIOR, theta=theta, x=x, y=y, grid=grid, normal=normal)
    print(f"Height, width and noise: {np.exp(theta).round(4).tolist()}")
    print(f"Loss: {loss:.8f}")

    theirs = optimize.minimize(lambda theta: by_scipy(theta, x, y, x[:1])[0], [0, -1, -1], method="Powell")
    _, their_mean, their_covariance = by_scipy(theta, x, y, grid)
    print(f"Least loss by SciPy, without gradients: {theirs.fun:.8f}")
    print(f"Largest error of the mean: {abs(mean - their_mean).max():.1e}")
    print(f"Largest error of the covariance: {abs(covariance - their_covariance).max():.1e}")
    ratios = np.sqrt(np.mean((curves - their_mean) ** 2, axis=0) / np.diag(their_covariance))
    print(f"Spread of the draws over SciPy's, least and most: [{ratios.min():.3f}, {ratios.max():.3f}]")
    if options.output:
        plot(x, y, grid, curves, options.output)


if __name__ == "__main__":
    main()

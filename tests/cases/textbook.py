"""Textbook formulas as first written by a model that had seen four examples, and no manual.

Each case is (name, text, inputs, reference); reference(**inputs) is the value of the last target.
"""

import numpy as np
from scipy import integrate, signal, special, stats
from scipy.spatial.distance import cdist, pdist

rng = np.random.default_rng(0)


def N(*shape):
    return rng.normal(size=shape)


def U(*shape, lo=0.1, hi=0.9):
    return rng.uniform(lo, hi, size=shape)


def Z(hi, *shape):
    return rng.integers(hi, size=shape)


def unit(X):
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


STATISTICS = [
    (
        "sample_variance",
        "n := size(x, 0); m := mean[i](x[i]); s2 := sum[i]((x[i] - m)^2) / (n - 1)",
        {"x": N(9)},
        lambda x: x.var(ddof=1),
    ),
    (
        "normal_loglik",
        "ll := sum[i](-0.5*log(2*pi*sigma^2) - (x[i] - mu)^2 / (2*sigma^2))",
        {"x": N(8), "mu": 0.3, "sigma": 1.4},
        lambda x, mu, sigma: stats.norm.logpdf(x, mu, sigma).sum(),
    ),
    (
        "student_t_logpdf",
        "lp[i] := lgamma((nu+1)/2) - lgamma(nu/2) - 0.5*log(nu*pi) - (nu+1)/2 * log1p(x[i]^2/nu)",
        {"x": N(6), "nu": 4.5},
        lambda x, nu: stats.t.logpdf(x, nu),
    ),
    (
        "beta_pdf",
        "f[i] := x[i]^(a-1) * (1 - x[i])^(b-1) / beta(a, b)",
        {"x": U(6), "a": 2.5, "b": 1.5},
        lambda x, a, b: stats.beta.pdf(x, a, b),
    ),
    (
        "binomial_pmf",
        "P[k] := binomial(n, k) * p^k * (1-p)^(n-k) (k in range(n+1))",
        {"n": 7, "p": 0.3},
        lambda n, p: stats.binom.pmf(np.arange(n + 1), n, p),
    ),
    (
        "poisson_pmf",
        "P[i] := lam^k[i] * exp(-lam) / factorial(k[i])",
        {"k": Z(8, 6), "lam": 2.5},
        lambda k, lam: stats.poisson.pmf(k, lam),
    ),
    (
        "correlation_matrix",
        "mu[j] := mean[i](X[i,j]); sd[j] := std[i](X[i,j])\n"
        "R[j,k] := mean[i]((X[i,j] - mu[j]) * (X[i,k] - mu[k])) / (sd[j]*sd[k])",
        {"X": N(10, 3)},
        lambda X: np.corrcoef(X.T),
    ),
    (
        "chi_square_independence",
        "r[i] := O[i,j]; c[j] := O[i,j]; n := O[i,j]; E[i,j] := r[i]*c[j]/n\n"
        "chi2 := (O[i,j] - E[i,j])^2 / E[i,j]",
        {"O": Z(20, 3, 4) + 5},
        lambda O: stats.chi2_contingency(O)[0],
    ),
    (
        "welch_t",
        "t := (mean(x) - mean(y)) / sqrt(var(x, ddof=1)/len(x) + var(y, ddof=1)/len(y))",
        {"x": N(8), "y": N(11)},
        lambda x, y: stats.ttest_ind(x, y, equal_var=False)[0],
    ),
    (
        "z_test_p_value",
        "z := (mean[i](x[i]) - mu0) / (sigma/sqrt(size(x, 0))); p := erfc(abs(z)/sqrt(2))",
        {"x": N(9), "mu0": 0.2, "sigma": 1.1},
        lambda x, mu0, sigma: 2 * stats.norm.sf(abs(x.mean() - mu0), scale=sigma / np.sqrt(x.size)),
    ),
    (
        "kolmogorov_smirnov",
        "n := size(x, 0); s := sort(x); F[i] := 0.5*(1 + erf(s[i]/sqrt(2)))\n"
        "D := max[i](max((i+1)/n - F[i], F[i] - i/n))",
        {"x": N(10)},
        lambda x: stats.kstest(x, "norm")[0],
    ),
    (
        "empirical_cdf",
        "F[k] := mean[i](x[i] <= t[k])",
        {"x": N(12), "t": np.linspace(-1, 1, 5)},
        lambda x, t: np.searchsorted(np.sort(x), t, "right") / x.size,
    ),
    (
        "median_absolute_deviation",
        "m := median[i](x[i]); mad := median[i](abs(x[i] - m))",
        {"x": N(9)},
        lambda x: stats.median_abs_deviation(x),
    ),
    (
        "kendall_tau",
        "n := size(x, 0); tau := 2/(n*(n-1)) * sum[i,j](where(i < j, sign(x[i]-x[j]) * sign(y[i]-y[j]), 0))",
        {"x": N(9), "y": N(9)},
        lambda x, y: stats.kendalltau(x, y)[0],
    ),
    (
        "spearman_rho",
        "rx[i] := sum[j](x[j] < x[i]); ry[i] := sum[j](y[j] < y[i]); n := size(x, 0)\n"
        "rho := 1 - 6*sum[i]((rx[i] - ry[i])^2) / (n*(n^2 - 1))",
        {"x": N(8), "y": N(8)},
        lambda x, y: stats.spearmanr(x, y)[0],
    ),
    (
        "autocorrelation",
        "d[t] := x[t] - mean[s](x[s])\n"
        "r[k] := sum[t in range(n-k)](d[t]*d[t+k]) / sum[t](d[t]^2) (k in range(L))",
        {"x": N(12), "n": 12, "L": 4},
        lambda x, n, L: np.correlate(x - x.mean(), x - x.mean(), "full")[n - 1 : n - 1 + L] / (n * x.var()),
    ),
    (
        "kernel_density",
        "f[k] := mean[i](exp(-0.5*((t[k] - x[i])/h)^2)) / (h*sqrt(2*pi))",
        {"x": N(10), "t": N(4), "h": 0.5},
        lambda x, t, h: stats.norm.pdf(t[:, None], x, h).mean(1),
    ),
    (
        "histogram",
        "b[i] := floor((x[i] - lo)/w); H[k] := sum[i](b[i] == k) (k in range(nbins))",
        {"x": U(20), "lo": 0.0, "w": 0.2, "nbins": 5},
        lambda x, lo, w, nbins: np.histogram(x, nbins, (lo, lo + nbins * w))[0],
    ),
    (
        "kaplan_meier",
        "S[i] := prod[j <= i](1 - d[j]/n[j])",
        {"d": Z(3, 5) + 1, "n": np.array([20, 16, 13, 9, 5])},
        lambda d, n: np.cumprod(1 - d / n),
    ),
    (
        "lorenz_curve",
        "s[i] := sort(x)[i]; L[i] := cumsum[i](s[i]) / sum[j](x[j])",
        {"x": U(7)},
        lambda x: np.sort(x).cumsum() / x.sum(),
    ),
]

MACHINE_LEARNING = [
    (
        "dense_relu",
        "h[b,j] := relu(sum[i](x[b,i]*W[i,j]) + bias[j])",
        {"x": N(4, 3), "W": N(3, 5), "bias": N(5)},
        lambda x, W, bias: np.maximum(x @ W + bias, 0),
    ),
    (
        "softmax_temperature",
        "m[b] := max[k](z[b,k]); e[b,k] := exp((z[b,k] - m[b])/T); p[b,k] := e[b,k] / sum[j](e[b,j])",
        {"z": N(3, 4), "T": 0.7},
        lambda z, T: special.softmax(z / T, axis=1),
    ),
    (
        "cross_entropy",
        "loss := mean[b](logsumexp[k](z[b,k]) - z[b,y[b]])",
        {"z": N(5, 4), "y": Z(4, 5)},
        lambda z, y: -special.log_softmax(z, axis=1)[np.arange(len(y)), y].mean(),
    ),
    (
        "logistic_loss",
        "p[i] := sigmoid(sum[j](X[i,j]*w[j]) + b)\n"
        "loss := -mean[i](y[i]*log(p[i]) + (1 - y[i])*log(1 - p[i]))",
        {"X": N(6, 3), "w": N(3), "b": 0.1, "y": Z(2, 6)},
        lambda X, w, b, y: -stats.bernoulli.logpmf(y, special.expit(X @ w + b)).mean(),
    ),
    (
        "causal_attention",
        "S[i,j] := Q[i,d]*K[j,d] / sqrt(size(Q, 1))\n"
        "A[i,j] := softmax[j](where(j <= i, S[i,j], -inf)); O[i,d] := A[i,j]*V[j,d]",
        {"Q": N(4, 3), "K": N(4, 3), "V": N(4, 2)},
        lambda Q, K, V: special.softmax(np.where(np.tri(4), Q @ K.T / np.sqrt(3), -np.inf), axis=1) @ V,
    ),
    (
        "layer_norm",
        "mu[b] := mean[d](x[b,d]); v[b] := var[d](x[b,d])\n"
        "y[b,d] := gamma[d]*(x[b,d] - mu[b]) / sqrt(v[b] + eps) + beta[d]",
        {"x": N(3, 5), "gamma": N(5), "beta": N(5), "eps": 1e-5},
        lambda x, gamma, beta, eps: gamma * ((x.T - x.mean(1)) / np.sqrt(x.var(1) + eps)).T + beta,
    ),
    (
        "strided_conv2d",
        "y[o,i,j] := x[c, 2*i+p, 2*j+q] * w[o,c,p,q]",
        {"x": N(2, 7, 7), "w": N(4, 2, 3, 3)},
        lambda x, w: np.array([signal.correlate(x, f, "valid")[0, ::2, ::2] for f in w]),
    ),
    (
        "max_pool",
        "y[i,j] := max[p,q](x[2*i+p, 2*j+q]) (p in range(2), q in range(2))",
        {"x": N(4, 6)},
        lambda x: x.reshape(2, 2, 3, 2).max((1, 3)),
    ),
    ("gelu", "y[i] := 0.5*x[i]*(1 + erf(x[i]/sqrt(2)))", {"x": N(7)}, lambda x: x * stats.norm.cdf(x)),
    (
        "huber_loss",
        "r[i] := y[i] - f[i]; "
        "L := mean[i](where(abs(r[i]) <= delta, 0.5*r[i]^2, delta*(abs(r[i]) - delta/2)))",
        {"y": N(8), "f": N(8), "delta": 1.0},
        lambda y, f, delta: special.huber(delta, y - f).mean(),
    ),
    (
        "svm_objective",
        "L := mean[i](max(0, 1 - y[i]*sum[j](X[i,j]*w[j]))) + lambda/2 * sum[j](w[j]^2)",
        {"X": N(6, 3), "y": 2 * Z(2, 6) - 1, "w": N(3), "lambda": 0.1},
        lambda X, y, w, **k: np.maximum(0, 1 - y * (X @ w)).mean() + k["lambda"] / 2 * w @ w,
    ),
    (
        "kmeans_assignment",
        "D[i,k] := (X[i,d] - C[k,d])^2; label[i] := argmin[k](D[i,k])",
        {"X": N(8, 2), "C": N(3, 2)},
        lambda X, C: cdist(X, C).argmin(1),
    ),
    (
        "rbf_kernel",
        "K[i,j] := exp(-sum[d]((X[i,d] - Y[j,d])**2) / (2*ell**2))",
        {"X": N(4, 3), "Y": N(5, 3), "ell": 1.3},
        lambda X, Y, ell: np.exp(-0.5 * (cdist(X, Y) / ell) ** 2),
    ),
    (
        "cosine_similarity",
        "S[i,j] := sum[d](A[i,d]*B[j,d]) / (norm(A[i,:]) * norm(B[j,:]))",
        {"A": N(3, 4), "B": N(5, 4)},
        lambda A, B: 1 - cdist(A, B, "cosine"),
    ),
    (
        "positional_encoding",
        "PE[p,i] := where(i % 2 == 0, sin(p / 10000^(2*(i//2)/d)), cos(p / 10000^(2*(i//2)/d)))"
        " (p in range(n), i in range(d))",
        {"n": 5, "d": 6},
        lambda n, d: (
            np.exp(1j * np.outer(range(n), 1e4 ** (-np.arange(0, d, 2) / d)))
            .view(float)
            .reshape(n, -1, 2)[..., ::-1]
            .reshape(n, d)
        ),
    ),
    (
        "ppo_clipped_objective",
        "r[t] := exp(logp[t] - logp_old[t]); L := mean[t](min(r[t]*A[t], clip(r[t], 1-eps, 1+eps)*A[t]))",
        {"logp": -U(8), "logp_old": -U(8), "A": N(8), "eps": 0.2},
        lambda logp, logp_old, A, eps: np.minimum(
            np.exp(logp - logp_old) * A, np.exp(logp - logp_old).clip(1 - eps, 1 + eps) * A
        ).mean(),
    ),
    (
        "discounted_return",
        "G[t] := sum[k](gamma^(k-t) * r[k] if k >= t else 0)",
        {"r": N(6), "gamma": 0.9},
        lambda r, gamma: signal.lfilter([1], [1, -gamma], r[::-1])[::-1],
    ),
    (
        "confusion_matrix",
        "C[y[i], yhat[i]] += 1",
        {"y": rng.permutation(12) % 3, "yhat": rng.permutation(12) % 3},
        lambda y, yhat: np.bincount(3 * y + yhat, minlength=9).reshape(3, 3),
    ),
    (
        "f1_score",
        "tp := sum[i](p[i] > 0.5 and y[i] == 1); f1 := 2*tp / (sum[i](p[i] > 0.5) + sum[i](y[i]))",
        {"p": U(12), "y": Z(2, 12)},
        lambda p, y: stats.hmean([y[p > 0.5].mean(), (p[y == 1] > 0.5).mean()]),
    ),
    (
        "dcg",
        "order := argsort(-score); dcg := sum[i]((2^rel[order[i]] - 1) / log2(i + 2))",
        {"score": N(6), "rel": Z(4, 6)},
        lambda score, rel: ((2.0**rel - 1) / np.log2(stats.rankdata(-score) + 1)).sum(),
    ),
]

PHYSICS = [
    (
        "kinetic_energy",
        "T := 0.5*m[i]*v[i,a]^2",
        {"m": U(5), "v": N(5, 3)},
        lambda m, v: 0.5 * m @ (v**2).sum(1),
    ),
    (
        "lennard_jones",
        "r[i,j] := sqrt(sum[a]((x[i,a] - x[j,a])^2))\n"
        "U := sum[i<j](4*eps*((sigma/r[i,j])^12 - (sigma/r[i,j])^6))",
        {"x": N(5, 3), "eps": 0.8, "sigma": 0.6},
        lambda x, eps, sigma: 4 * eps * ((sigma / pdist(x)) ** 12 - (sigma / pdist(x)) ** 6).sum(),
    ),
    (
        "gravitational_acceleration",
        "d[i,j,k] := x[j,k] - x[i,k]; r[i,j] := sqrt(sum[k](d[i,j,k]^2))\n"
        "a[i,k] := G * sum[j](where(j != i, m[j]*d[i,j,k] / r[i,j]^3, 0))",
        {"x": N(4, 3), "m": U(4), "G": 1.5},
        lambda x, m, G: (
            G
            * np.array(
                [
                    sum(m[j] * (x[j] - x[i]) / np.linalg.norm(x[j] - x[i]) ** 3 for j in range(4) if j != i)
                    for i in range(4)
                ]
            )
        ),
    ),
    (
        "inertia_tensor",
        "I[a,b] := sum[n](m[n]*(delta(a,b)*sum[c](r[n,c]^2) - r[n,a]*r[n,b]))",
        {"m": U(5), "r": N(5, 3)},
        lambda m, r: np.eye(3) * (m @ (r**2).sum(1)) - (m * r.T) @ r,
    ),
    (
        "lorentz_force",
        "F[i] := q*(E[i] + sum[j,k](levicivita(i,j,k)*v[j]*B[k]))",
        {"q": -1.2, "E": N(3), "v": N(3), "B": N(3)},
        lambda q, E, v, B: q * (E + np.cross(v, B)),
    ),
    (
        "planck_law",
        "B[i] := 2*h*nu[i]^3/c^2 / expm1(h*nu[i]/(kB*T))",
        {"nu": U(5) * 1e15, "h": 6.62607015e-34, "c": 299792458.0, "kB": 1.380649e-23, "T": 5800.0},
        lambda nu, h, c, kB, T: 2 * h * nu**3 / c**2 / (np.exp(h * nu / (kB * T)) - 1),
    ),
    (
        "maxwell_boltzmann",
        "f[i] := 4π * (m/(2π*kT))^(3/2) * v[i]^2 * exp(-m*v[i]^2/(2*kT))",
        {"v": 3 * U(6), "m": 1.2, "kT": 0.9},
        lambda v, m, kT: stats.maxwell.pdf(v, scale=np.sqrt(kT / m)),
    ),
    (
        "canonical_mean_energy",
        "Z := g[n]*exp(-beta*E[n]); U := g[n]*E[n]*exp(-beta*E[n]) / Z",
        {"g": Z(3, 5) + 1, "E": U(5), "beta": 2.0},
        lambda g, E, beta: np.average(E, weights=g * np.exp(-beta * E)),
    ),
    (
        "ising_energy",
        "H := -J*sum[i,j](s[i,j]*(s[(i+1)%L, j] + s[i, (j+1)%L])) - h*sum[i,j](s[i,j])",
        {"s": 2 * Z(2, 4, 4) - 1, "J": 1.0, "h": 0.3, "L": 4},
        lambda s, J, h, L: -J * (s * (np.roll(s, 1, 0) + np.roll(s, 1, 1))).sum() - h * s.sum(),
    ),
    (
        "brillouin_function",
        "B[i] := (2*J+1)/(2*J)*coth((2*J+1)/(2*J)*x[i]) - coth(x[i]/(2*J))/(2*J)",
        {"x": 3 * U(5), "J": 1.5},
        lambda x, J: (
            special.softmax(np.outer(x / J, np.arange(-J, J + 1)), axis=1) @ np.arange(-J, J + 1) / J
        ),
    ),
    (
        "laplacian_five_point",
        "L[i,j] := (u[i+1,j] + u[i-1,j] + u[i,j+1] + u[i,j-1] - 4*u[i,j]) / h^2",
        {"u": N(5, 6), "h": 0.1},
        lambda u, h: (np.diff(u, 2, 0)[:, 1:-1] + np.diff(u, 2, 1)[1:-1]) / h**2,
    ),
    (
        "work_trapezoid",
        "W := 0.5*(F[i] + F[i+1]) * (x[i+1] - x[i])",
        {"F": N(7), "x": U(7).cumsum()},
        lambda F, x: integrate.trapezoid(F, x),
    ),
    (
        "linear_interpolation",
        "k[i] := int(floor((x[i] - x0)/dx)); t[i] := (x[i] - x0)/dx - k[i]\n"
        "y[i] := (1 - t[i])*f[k[i]] + t[i]*f[k[i]+1]",
        {"x": U(5), "f": N(6), "x0": 0.0, "dx": 0.2},
        lambda x, f, x0, dx: np.interp(x, x0 + dx * np.arange(6), f),
    ),
    (
        "lagrange_interpolation",
        "p[m] := sum[i](y[i] * prod[j != i]((t[m] - x[j]) / (x[i] - x[j])))",
        {"x": U(4).cumsum(), "y": N(4), "t": U(5)},
        lambda x, y, t: np.polyval(np.polyfit(x, y, 3), t),
    ),
    (
        "power_spectrum",
        "X[k] := x[n]*exp(-2j*pi*k*n/N) (k in range(N)); P[k] := abs(X[k])^2",
        {"x": N(8), "N": 8},
        lambda x, N: abs(np.fft.fft(x)) ** 2,
    ),
    (
        "expectation_value",
        "E := real(sum[i,j](conj(psi[i])*H[i,j]*psi[j]))",
        {"psi": unit(N(2) + 1j * N(2)), "H": np.array([[1, 0.5 - 2j], [0.5 + 2j, -1]])},
        lambda psi, H: np.vdot(psi, H @ psi).real,
    ),
    (
        "double_slit",
        "I[i] := I0 * cos(pi*d*sin(theta[i])/lam)^2 * sinc(a*sin(theta[i])/lam)^2",
        {"theta": 0.2 * N(6), "I0": 2.0, "d": 5.0, "a": 1.5, "lam": 0.6},
        lambda theta, I0, d, a, lam: (
            I0 * (np.cos(np.pi * d * np.sin(theta) / lam) * np.sinc(a * np.sin(theta) / lam)) ** 2
        ),
    ),
    (
        "airy_pattern",
        "x[i] := k*a*sin(theta[i]); I[i] := (2*besselj(1, x[i]) / x[i])^2",
        {"theta": U(6), "k": 6.0, "a": 1.2},
        lambda theta, k, a: (2 * special.j1(k * a * np.sin(theta)) / (k * a * np.sin(theta))) ** 2,
    ),
    (
        "square_wave_series",
        "f[i] := 4/pi * sin(n*omega*t[i])/n (n in range(1, 2*M, 2))",
        {"t": U(6), "omega": 3.0, "M": 5},
        lambda t, omega, M: 4 / np.pi * sum(np.sin(n * omega * t) / n for n in range(1, 2 * M, 2)),
    ),
    (
        "bond_order_parameter",
        "theta[j] := atan2(r[j,1], r[j,0]); "
        "psi6 := hypot(mean[j](cos(6*theta[j])), mean[j](sin(6*theta[j])))",
        {"r": N(6, 2)},
        lambda r: abs(((unit(r) @ [1, 1j]) ** 6).mean()),
    ),
]

CASES = STATISTICS + MACHINE_LEARNING + PHYSICS

"""GradBench's evals at small sizes, against published numbers and the PyTorch code that they race."""

import numpy as np
import pytest
from scipy import special, stats

import tensorcalc as tc
from benchmarks.agreement import check_agreement
from benchmarks.gradbench import ba, gmm, kmeans, llsq, ode
from benchmarks.gradbench.problem import GROUPS
from benchmarks.suites.gradbench import PROBLEMS
from tensorcalc import pipeline

SIZES = {
    "gmm": {"d": 3, "k": 4, "n": 9},
    "kmeans": {"k": 3, "n": 20, "d": 2},
    "llsq": {"n": 10, "m": 4},
    "lse": {"n": 10},
    "ba": {"n": 2, "m": 3, "p": 7},
    "ht": {"vertices": 10, "n": 12},
    "lstm": {"layers": 2, "characters": 6},
    "ode": {"n": 6, "steps": 5},
}


def log_prior(factors, gamma, m):
    d = factors.shape[1]
    return sum(stats.wishart.logpdf(each.T @ each, d + m + 1, np.eye(d) / gamma**2) for each in factors)


def factors_of(q, lower):
    factors = np.array([np.diag(each) for each in np.exp(q)])
    slots = [(row, column) for column in range(q.shape[1]) for row in range(column + 1, q.shape[1])]
    for (row, column), values in zip(slots, lower.T, strict=True):
        factors[:, row, column] = values
    return factors


@pytest.mark.parametrize("source", [gmm.CENTRED, gmm.EXPANDED], ids=["centred", "expanded"])
def test_gmm_reproduces_adbench(source):
    """From github.com/microsoft/ADBench (MIT licence).

    The inputs are those of gmm_instances/gmm1.txt with only its first point, and the results are from
    test/python/modules/common/gmm_tests.py. ADBench subtracts the log prior, which GradBench adds.
    """
    q = np.array([[0.586443, -0.851887], [-1.509405, 0.875874], [0.166813, -1.965419]])
    lower = np.array([[0.800321], [-0.242790], [-1.270071]])
    inputs = gmm.draw(np.random.default_rng(0), d=2, k=3, n=1) | {
        "alpha": np.array([-0.649014, 1.181166, -0.758453]),
        "mu": np.array([[0.092339, 0.186260], [0.345561, 0.396767], [0.538817, 0.419195]]),
        "q": q,
        "lower": lower,
        "x": np.array([[1.175171, 2.029160]]),
    }
    value = tc.contract(source, **inputs) - 2 * log_prior(factors_of(q, lower), gamma=1, m=0)
    np.testing.assert_allclose(value, 8.07380408004976, rtol=1e-12)
    found = gmm.PROBLEM.our_derivative(source)(**inputs)
    expected = {
        "alpha": [0.108662855508652, -0.741270039523898, 0.632607184015246],
        "mu": [
            [1.11692576532787, 0.163333013551455],
            [-0.0219989824071193, 0.227778292254236],
            [1.20963025612832, -0.0606375920733956],
        ],
        "q": [
            [2.58529994051162, 0.112632694524214],
            [0.0735180573182306, 5.41836362715595],
            [1.71892309775005, 0.860091090790867],
        ],
        "lower": [[0.385744309849612], [-0.321494409677446], [-0.994640930466323]],
    }
    of_prior = {"q": -np.exp(2 * q), "lower": -lower}
    for name, values in expected.items():
        np.testing.assert_allclose(found[name] - 2 * of_prior.get(name, 0), values, rtol=1e-11)


def test_gmm_is_the_log_posterior():
    inputs = gmm.draw(np.random.default_rng(0), d=4, k=3, n=5, gamma=0.7, m=2.0)
    factors = factors_of(inputs["q"], inputs["lower"])
    densities = [
        stats.multivariate_normal.logpdf(inputs["x"], mean, np.linalg.inv(each.T @ each))
        for mean, each in zip(inputs["mu"], factors, strict=True)
    ]
    fit = special.logsumexp(np.transpose(densities) + special.log_softmax(inputs["alpha"]), 1).sum()
    np.testing.assert_allclose(tc.contract(gmm.CENTRED, **inputs), fit + log_prior(factors, 0.7, 2))


def test_ba_reproduces_adbench():
    """From github.com/microsoft/ADBench (MIT licence).

    The input is the first observation of ba.txt, and the results are from
    test/python/modules/common/ba_tests.py.
    """
    pose = [1.797201, 0.590697, -0.635786, 90.859550, 29.361415, 28.777534]
    lens = [211.628116, -0.284531, -14.762924, 0.058931, 0.069976]
    inputs = {
        "cameras": np.array([pose + lens]),
        "points": np.array([[4.173048, 5.586898, 1.403869]]),
        "w": np.array([0.417022]),
        "feature": np.array([[-525.672849, 161.811929]]),
        "seer": np.array([0]),
        "seen": np.array([0]),
    }
    error, penalty = tc.contract(ba.SOURCE, **inputs)
    np.testing.assert_allclose(error, [[-0.269048849235189, 0.259944792677902]], rtol=1e-10)
    np.testing.assert_allclose(penalty, [0.826092651516], rtol=1e-10)
    # A row for each of the camera's parameters, the point's coordinates and the weight.
    expected = [
        [228.877202208247, -120.542435994997],
        [634.574811495545, -385.673240766460],
        [-782.222866259341, 97.5476291403326],
        [2.42892615607160, -1.78372108529577],
        [-11.7828079628011, 4.15466799433126],
        [2.54169312487743, 2.04025718029899],
        [-1.03657084958518, 0.349176397433146],
        [0.417022, 0],
        [0, 0.417022],
        [-350.739521096005, 118.149147704415],
        [-912.107773668009, 307.250108960343],
        [-2.42892615607160, 1.78372108529577],
        [11.7828079628011, -4.15466799433126],
        [-2.54169312487743, -2.04025718029899],
        [-0.645167039712987, 0.623335921553064],
    ]
    *blocks, of_penalty = ba.our_blocks(**inputs)
    np.testing.assert_allclose(np.column_stack([each[0] for each in blocks]).T, expected, rtol=1e-10)
    np.testing.assert_allclose(of_penalty, [-0.834044], rtol=1e-10)


def test_ode_has_the_gradient_of_its_closed_form():
    x = np.arange(1, 17) / 2 * np.random.default_rng(0).uniform(0.9, 1.1, 16)
    found = ode.PROBLEM.our_derivative(ode.SOURCE)(x=x, steps=4096)["x"]
    np.testing.assert_allclose(found, np.prod(2 * x / np.arange(1, 17)) / x, rtol=1e-9)


def test_ode_is_exact_while_its_solution_is_of_degree_four():
    x = np.array([0.5, 2.0, 3.0, 0.7])
    np.testing.assert_allclose(tc.contract(ode.SOURCE, x=x, steps=3), np.cumprod(2 * x / [1, 2, 3, 4]))


def test_many_blocks_are_made_in_tiles(monkeypatch):
    plans, tiled = [], pipeline.tiled
    monkeypatch.setattr(pipeline, "tiled", lambda *given: plans.append(tiled(*given)) or plans[-1])
    inputs = ba.draw(np.random.default_rng(0), n=5, m=50, p=150_001)
    blocks = ba.our_blocks(**inputs)[0]
    assert plans[0] is not None
    few = {name: each[::500] if len(each) == len(blocks) else each for name, each in inputs.items()}
    for column, step in enumerate(1e-5 * np.eye(11)):
        above, below = (
            tc.contract(ba.SOURCE, few | {"cameras": few["cameras"] + h})[0] for h in (step, -step)
        )
        np.testing.assert_allclose(blocks[::500, :, column], (above - below) / 2e-5, rtol=1e-6, atol=1e-6)


# PyTorch's forward mode loads its rules with a function that it has deprecated.
@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
@pytest.mark.parametrize("derived", [False, True], ids=[group.name for group in GROUPS])
@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_every_way_agrees_with_pytorch(problem, derived):
    torch = pytest.importorskip("torch")
    inputs = problem.draw(np.random.default_rng(0), **SIZES[problem.name])
    tensors = {name: each if type(each) is int else torch.from_numpy(each) for name, each in inputs.items()}
    # All but two of JAX's ways run on PyTorch too.
    ways = dict.fromkeys([*problem.objectives["torch"], *problem.objectives["jax"]])
    results = {
        way: (problem.their_derivative(way) if derived else way)(torch, **tensors)
        for way in ways
        if way not in (kmeans.direct, llsq.polyval)
    }
    for source in problem.objectives["tensorcalc"]:
        results[source] = (
            problem.our_derivative(source)(**inputs) if derived else tc.contract(source, **inputs)
        )
    check_agreement(results, 1e-11)

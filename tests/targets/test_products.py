"""Products of tensors, against numpy.einsum."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tensorcalc as tc
from tests.generators import LAYOUTS, scaled, with_layout
from tests.reference import differences
from tests.support import assert_close, forget_plans, from_strict, sample, to_strict

LETTERS = "abcdefg"
EVERY_TYPE = ("float64", "complex128", "int64", "int8", "uint8", "bool")


def repeatable(examples):
    return settings(
        max_examples=scaled(examples),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def draw_array(random, shape, dtype, layout):
    kind = np.dtype(dtype).kind
    if kind in "fc":
        values = differences.random_like(np.zeros(shape, dtype), random)
    else:
        values = random.integers(*{"b": (0, 2), "u": (0, 200), "i": (-100, 100)}[kind], size=shape)
    return with_layout(np.asarray(values, dtype), layout)


@dataclass
class Product:
    factors: list[tuple[str, str]]
    target: str
    lengths: dict[str, int]
    inputs: dict[str, np.ndarray] = field(repr=False)
    kinds: dict[str, tuple[str, str]]

    @property
    def text(self):
        def load(name, indices):
            return f"{name}[{','.join(indices)}]" if indices else name

        return f"{load('R', self.target)} := {'*'.join(load(*factor) for factor in self.factors)}"

    def einsum(self, terms, target):
        """`numpy.einsum` in 64 bits, allowing a target with repeated indices or ones that no term has."""
        terms = [(np.asarray(array) * np.int64(1), indices) for array, indices in terms]
        fresh = "ABCDEFGH"[: len(target)]
        terms += [
            (np.eye(self.lengths[old], dtype=np.int64), old + new)
            for old, new in zip(target, fresh, strict=True)
        ]
        specification = ",".join(indices for _, indices in terms) + "->" + fresh
        return np.einsum(specification, *[array for array, _ in terms], optimize=False)

    def value(self):
        return self.einsum([(self.inputs[name], indices) for name, indices in self.factors], self.target)

    def gradients(self, cotangent):
        """The product rule: each use of an input in turn gives its place to the cotangent."""
        totals = {}
        for place, (name, indices) in enumerate(self.factors):
            others = self.factors[:place] + self.factors[place + 1 :]
            terms = [(np.conj(self.inputs[other]), own) for other, own in others]
            part = self.einsum([(cotangent, self.target), *terms], indices)
            totals[name] = totals.get(name, 0) + (part if np.iscomplexobj(self.inputs[name]) else part.real)
        return totals


@st.composite
def products(draw, dtypes):
    letters = LETTERS[: draw(st.integers(2, len(LETTERS)))]
    choices = [2, 3, 2, 3, 1, 4] + [0] * draw(st.sampled_from([0, 0, 0, 1]))
    lengths = {letter: draw(st.sampled_from(choices)) for letter in letters}
    dtypes = draw(st.lists(st.sampled_from(dtypes), min_size=1, max_size=2))
    random = np.random.default_rng(draw(st.integers(0, 999)))

    factors, inputs, kinds = [], {}, {}
    for number in range(draw(st.sampled_from([2, 3, 4, 5, 1]))):
        if inputs and draw(st.integers(0, 3)) == 3:
            name = draw(st.sampled_from(sorted(inputs)))
            fitting = [[letter for letter in letters if lengths[letter] == n] for n in inputs[name].shape]
            indices = "".join(draw(st.sampled_from(options)) for options in fitting)
        else:
            name, rank = f"T{number}", draw(st.sampled_from([2, 3, 1, 4, 0]))
            unique = rank <= len(letters) and draw(st.integers(0, 2)) < 2
            indices = "".join(
                draw(st.lists(st.sampled_from(letters), min_size=rank, max_size=rank, unique=unique))
            )
            kinds[name] = draw(st.sampled_from(dtypes)), draw(st.sampled_from(LAYOUTS))
            inputs[name] = draw_array(random, [lengths[index] for index in indices], *kinds[name])
        factors.append((name, indices))

    used = draw(st.permutations(sorted({index for _, indices in factors for index in indices})))
    target = used[: draw(st.sampled_from([2, 1, 3, 0]))]
    if target and draw(st.integers(0, 5)) == 5:
        target.insert(draw(st.integers(0, len(target))), draw(st.sampled_from(target)))
    return Product(factors, "".join(target), lengths, inputs, kinds)


def assert_is_value(result, product):
    expected = product.value()
    summed = {index for _, indices in product.factors for index in indices} - set(product.target)
    if not summed and expected.dtype.kind == "i":
        # With no sum nothing is widened, so small integers wrap as NumPy's do.
        promoted = np.result_type(*product.inputs.values())
        expected = expected if promoted.kind == "b" else expected.astype(promoted)
    assert_close(result, expected)
    assert result.dtype.kind in {"f": "f", "c": "c"}.get(expected.dtype.kind, "iub")


@repeatable(200)
@given(products(EVERY_TYPE))
def test_values(product):
    result = tc.contract(product.text, **product.inputs)
    assert_is_value(result, product)
    assert not any(np.shares_memory(result, array) for array in product.inputs.values())


def test_values_and_gradients():
    @repeatable(160)
    @given(products(("float64", "complex128")))
    def check(product):
        cotangent = differences.random_like(product.value(), np.random.default_rng(0))
        assert_is_value(tc.contract(product.text, **product.inputs), product)
        gradients = tc.contract_grad(product.text, **product.inputs, cotangent=cotangent)
        assert_close(gradients, product.gradients(cotangent))

    check()
    forget_plans()


@repeatable(50)
@given(products(EVERY_TYPE))
def test_values_on_array_api_strict(product):
    assert_is_value(from_strict(tc.contract(product.text, **to_strict(product.inputs))), product)


@repeatable(120)
@given(products(("float64", "complex128", "int64")))
def test_gradients(product):
    cotangent = differences.random_like(product.value(), np.random.default_rng(0))
    gradients = tc.contract_grad(product.text, **product.inputs, cotangent=cotangent)
    assert_close(gradients, product.gradients(cotangent))
    for name, array in product.inputs.items():
        assert gradients[name].dtype == np.result_type(array, np.float64)


@repeatable(40)
@given(products(("complex128",)))
def test_derived_text(product):
    cotangent = differences.random_like(product.value(), np.random.default_rng(0))
    for name, expected in product.gradients(cotangent).items():
        text = str(tc.derive(product.text, wrt=name, complex=True))
        assert_close(tc.contract(text, **product.inputs, dR=cotangent), expected)


@repeatable(8)
@given(st.integers(53, 70), st.booleans(), st.sampled_from(["float64", "complex128"]), st.randoms())
def test_long_chains_in_any_order(count, closed, dtype, random):
    numbers = np.random.default_rng(count)
    matrices = [
        np.eye(2) + 0.2 * draw_array(numbers, (2, 2), dtype, random.choice(LAYOUTS)) for _ in range(count)
    ]
    loads = [f"A{n}[i{n},i{(n + 1) % count if closed else n + 1}]" for n in range(count)]
    random.shuffle(loads)
    text = f"{'s' if closed else f'P[i0,i{count}]'} := {'*'.join(loads)}"
    value, gradients = tc.value_and_grad(text, {f"A{n}": matrix for n, matrix in enumerate(matrices)})

    whole, rest = np.linalg.multi_dot(matrices), np.linalg.multi_dot(matrices[1:])
    assert_close(value, np.trace(whole) if closed else whole)
    assert_close(gradients["A0"], (np.eye(2) if closed else np.ones((2, 2))) @ rest.conj().T)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    "specification",
    [
        "ij,jk->ki",
        "bij,bjk->ibk",
        "ibj,kjb->bki",
        "ajb,cbj->ca",
        "ij,kj,j->ik",
        "iij,jkk->ik",
        "ir,jr,kr->kij",
    ],
)
def test_sizes_that_reach_blas(specification, is_complex, layout):
    lengths = {"a": 11, "b": 5, "c": 13, "i": 17, "j": 33, "k": 19, "r": 7}
    operands = [
        with_layout(sample(*[lengths[index] for index in term], seed=place, complex=is_complex), layout)
        for place, term in enumerate(specification.partition("->")[0].split(","))
    ]
    assert_close(tc.contract(specification, *operands), np.einsum(specification, *operands))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tensor_times_itself(layout):
    X = with_layout(sample(9, 20, complex=True), layout)
    assert_close(tc.contract("G[i,j] := X[i,k]*X[j,k]", X=X), X @ X.T)
    assert_close(tc.contract("G[i,j] := X[i,k]*conj(X[j,k])", X=X), X @ X.conj().T)
    assert_close(tc.contract("G[i,j] := conj(X[k,i])*X[k,j]", X=X), X.conj().T @ X)


def test_broadcast_and_read_only_inputs():
    A, B = np.broadcast_to(sample(4), (3, 4)), np.broadcast_to(sample(4, 1), (4, 5))
    value, gradients = tc.value_and_grad("C[i,k] := A[i,j]*B[j,k]", A=A, B=B)
    assert_close(value, A @ B)
    assert_close(gradients, {"A": np.ones((3, 5)) @ B.T, "B": A.T @ np.ones((3, 5))})


def test_inputs_of_the_other_byte_order():
    A, x = sample(3, 4), sample(4)
    assert_close(tc.contract("y[i] := A[i,j]*x[j]", A=A.astype(A.dtype.newbyteorder()), x=x), A @ x)


def test_integer_products_are_exact_beyond_a_float():
    A, x = np.array([[2**40 + 1, 3]] * 40), np.array([2**20 + 1, 5])
    assert tc.contract("y[i] := A[i,j]*x[j]", A=A, x=x).tolist() == [(2**40 + 1) * (2**20 + 1) + 15] * 40


@pytest.mark.parametrize(
    ("rows", "dtype"), [(256, "float64"), (257, "float64"), (128, "complex128"), (512, "float32")]
)
def test_a_matrix_times_its_own_transpose(rows, dtype):
    random = np.random.default_rng(0)
    A = random.integers(-9, 9, (rows, 300)) + 1j * random.integers(-9, 9, (rows, 300))
    A = (A if dtype == "complex128" else A.real).astype(dtype)
    np.testing.assert_array_equal(tc.contract("G[i,j] := A[i,k]*A[j,k]", A), np.einsum("ik,jk->ij", A, A))
    np.testing.assert_array_equal(tc.contract("G[i,j] := B[k,j]*B[k,i]", A.T), np.einsum("ik,jk->ij", A, A))


def test_every_route_for_two_tensors_in_any_layout(monkeypatch):
    monkeypatch.setattr("tensorcalc.planning.costs.LEAST_COMPILED_POINTS", 2**12)
    monkeypatch.setattr("tensorcalc.planning.costs.LEAST_COMPILED_COPY", 2**12)
    monkeypatch.setattr("tensorcalc.planning.routes.LEAST_LOOPED_POINTS", 1)
    monkeypatch.setattr("tensorcalc.planning.routes.LEAST_LOOPED_SIDE", 2)
    forget_plans()
    routes = set()
    for seed in range(max(90, scaled(90))):
        random = np.random.default_rng(seed)
        batch, rows, inner, columns = (
            letters[: random.integers(least, 3)]
            for letters, least in (("b", 0), ("ij", 1), ("kl", 1), ("mn", 1))
        )
        batch = batch * (seed % 4 == 0)
        terms = [batch + rows + inner, batch + inner + columns, batch + rows + columns]
        terms = ["".join(random.permutation(list(term))) for term in terms]
        lengths = dict(
            zip("bijklmn", random.integers([2, 8, 2, 8, 2, 8, 2], [4, 30, 5, 30, 5, 12, 5]), strict=True)
        )
        dtype = ["float64", "complex128", "float32"][seed % 3]
        A, B = (
            draw_array(
                random, [lengths[index] for index in term], dtype, random.choice(LAYOUTS[:1] * 5 + LAYOUTS)
            )
            for term in terms[:2]
        )
        subscripts, order = "{},{}->{}".format(*terms), [None, "C"][seed % 2]
        result = tc.contract(subscripts, A, B, order=order)
        assert_close(result, np.einsum(subscripts, A, B), 1e-5 if dtype == "float32" else 1e-11)
        assert result.flags.c_contiguous or not order
        routes.update(
            line.split("  ")[0] for line in str(tc.explain(subscripts, A, B, order=order)).splitlines()
        )
    forget_plans()
    assert routes >= {"matmul", "matmul, looped", "loop, compiled", "copy", "copy, compiled"}

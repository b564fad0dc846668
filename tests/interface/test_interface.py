"""The calls: inputs, options, what comes back, and what is left alone."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import opt_einsum
import pytest

import tensorcalc as tc
from tests.support import assert_close, assert_mentions, has_caret, sample

MATMUL = "C[i,k] := A[i,j]*B[j,k]"
CHAIN = "y[i] := A[i,j]*B[j,k]*x[k]"
TWO_RESULTS = "y[i] := A[i,j]*x[j]; s := x[j]^2; return y, s"


@pytest.fixture
def A():
    return sample(2, 3)


@pytest.fixture
def B():
    return sample(3, 4)


def assert_disjoint(*arrays):
    for left, right in itertools.combinations(arrays, 2):
        assert not np.shares_memory(left, right)


class TestInputs:
    def test_by_keyword_position_or_mapping(self, A, B):
        assert_close(tc.contract(MATMUL, B=B, A=A), A @ B)
        assert_close(tc.contract(MATMUL, A, B), A @ B)
        assert_close(tc.contract(MATMUL, A, B=B), A @ B)
        assert_close(tc.contract(MATMUL, {"B": B, "A": A}), A @ B)
        assert_close(tc.contract(MATMUL, MappingProxyType({"B": B, "A": A})), A @ B)

    def test_positions_follow_first_appearance(self, A, B):
        assert_close(tc.contract("C[i,k] := B[j,k]*c*A[i,j]", B, 2.0, A), 2 * A @ B)

    def test_given_fixes_the_order(self, A, B):
        assert_close(tc.contract(f"given B, A\n{MATMUL}", B, A), A @ B)

    def test_given_may_list_an_unused_input(self, A, B):
        text = "given A, B\ns := A[i,j]"
        assert_close(tc.contract(text, A, B), A.sum())
        with pytest.raises(tc.InputError):
            tc.contract(text, A=A)

    def test_given_real_refuses_complex_inputs(self, A, B):
        with pytest.raises(tc.InputError) as caught:
            tc.contract(f"given real A, B\n{MATMUL}", A, B * 1j)
        assert_mentions(caught.value, "B")

    def test_a_mapping_may_hold_extra_names(self, A, B):
        assert_close(tc.contract(MATMUL, {"A": A, "B": B, "unused": "text", "C": None}), A @ B)

    def test_lists_and_numbers(self):
        assert_close(tc.contract("y[i] := c*A[i,j]", A=[[1, 2], [3, 4]], c=0.5), [1.5, 3.5])

    def test_missing(self, A):
        with pytest.raises(tc.InputError) as caught:
            tc.contract(MATMUL, A=A)
        assert_mentions(caught.value, "B")

    def test_unknown_keyword(self, A, B):
        with pytest.raises(tc.InputError) as caught:
            tc.contract(MATMUL, A=A, B=B, extra=A)
        assert_mentions(caught.value, "extra")

    def test_too_many_or_twice(self, A, B):
        with pytest.raises(tc.InputError):
            tc.contract(MATMUL, A, B, A)
        with pytest.raises(tc.InputError):
            tc.contract(MATMUL, A, B, A=A)

    @pytest.mark.parametrize(
        "value",
        ["text", None, np.array(["a", "b"]), np.array([None, 1]), [[1.0], [1.0, 2.0]], np.zeros(2, "M8[D]")],
        ids=["text", "None", "strings", "objects", "ragged", "dates"],
    )
    def test_not_numeric(self, value):
        with pytest.raises(tc.InputError) as caught:
            tc.contract("s := weights[i]", weights=value)
        assert_mentions(caught.value, "weights")

    @pytest.mark.parametrize("name", ["order", "optimize", "source", "cotangent", "wrt", "tangents", "self"])
    def test_an_input_named_like_an_option(self, name):
        text, inputs = f"s := {name}[i]^2", {name: np.array([1.0, 2.0])}
        assert tc.contract(text, **inputs) == 5
        assert tc.compile(text)(**inputs) == 5
        assert_close(tc.contract_grad(text, **inputs), {name: [2, 4]})

    def test_an_input_named_like_an_option_that_a_signature_shows(self):
        text, x = "s := wrt[i]*cotangent[i]*batch*grad", np.array([1.0, 2.0])
        inputs = {"wrt": x, "cotangent": 3 * x, "batch": 1.0, "grad": 1.0}
        for gradients in (tc.jacobian(text, **inputs), tc.vjp(text, **inputs)[1](1.0)):
            assert_close(gradients, {"wrt": 3 * x, "cotangent": x, "batch": 15, "grad": 15})
        assert_close(tc.hessian(text, **inputs)["wrt"]["cotangent"], np.eye(2))
        assert tc.explain(text, **inputs).flops > 0
        with pytest.raises(tc.InputError, match="is complex, but cotangent is real"):
            tc.jvp(text, **inputs, tangents={"cotangent": 1j * x})

    def test_names_are_compared_as_python_compares_them(self):
        # Python turns the micro sign of a keyword into the Greek letter.
        assert tc.contract("s := \u00b5*x[i]", **{"\u03bc": 2.0}, x=np.ones(3)) == 6

    def test_an_index_used_as_a_value_may_not_be_supplied(self):
        with pytest.raises(tc.TensorCalcError) as caught:
            tc.contract("y[k] := k*x[k]", {"x": np.ones(3), "k": 2.0})
        assert_mentions(caught.value, "k")
        assert_close(tc.contract("y[k] := 2*x[k]", {"x": np.ones(3), "k": 5.0}), [2, 2, 2])

    def test_tensors_indices_and_functions_have_separate_names(self, A):
        assert_close(tc.contract("mean[A] := A[a,A]*pi[a]", A=A, pi=np.array([2.0, 3.0])), [2, 3] @ A)


class TestResults:
    def test_a_scalar_is_a_numpy_scalar(self, A):
        assert type(tc.contract("s := A[i,j]", A=A)) is np.float64
        assert type(tc.contract("s := 2*c", c=1.5)) is np.float64

    def test_several_are_a_tuple_in_the_order_listed(self, A):
        x = sample(3)
        assert_close(tc.contract(TWO_RESULTS, A=A, x=x), (A @ x, x @ x))
        assert_close(tc.contract(TWO_RESULTS.replace("y, s", "s, y"), A=A, x=x), (x @ x, A @ x))

    @pytest.mark.parametrize(
        "text",
        [
            "y[i,j] := A[i,j]",
            "y[j] := A[0,j]",
            "y[i] := A[i,i]",
            "y[(i,j)] := A[i,j]",
            "y[i,j] := real(conj(stop_gradient(A[i,j])))",
            "y[i,j] := 1*A[i,j] + 0",
            "y[i,j,k] := A[i,j] (k in range(2))",
            "y[i,j] := exp(A[i,j]); z[i,j] := exp(A[i,j]); w[j,i] := y[i,j]; return y, z, w",
            "y[i,j] := A[i,j]; return y, A",
        ],
    )
    def test_share_no_memory_and_can_be_written(self, text):
        A = sample(3, 3)
        results = []
        for result in (tc.contract(text, A=A), tc.contract(text, A=A)):
            results += result if isinstance(result, tuple) else [result]
        assert_disjoint(A, *results)
        for result in results:
            result.flat = np.arange(result.size)
            assert result.ravel().tolist() == list(range(result.size))

    def test_gradients_share_no_memory(self):
        a, b, cotangent = (sample(3, seed=seed) for seed in range(3))
        value, gradients = tc.value_and_grad("y[i] := a[i] + b[i]", a=a, b=b, cotangent=cotangent)
        assert_disjoint(a, b, cotangent, value, *gradients.values())
        value, gradients = tc.value_and_grad("y[i] := exp(a[i])", a=a)
        assert_disjoint(a, value, gradients["a"])

    def test_a_constant_gradient_is_a_whole_array(self, A):
        gradient = tc.contract_grad("s := A[i,j]", A=A)["A"]
        gradient[0, 0] = 5
        assert gradient.sum() == 10
        assert_close(tc.contract_grad("s := A[i,j]", A=A)["A"], np.ones((2, 3)))

    def test_tangents_share_no_memory(self):
        x, direction = sample(3), sample(3, seed=1)
        assert_disjoint(x, direction, *tc.jvp("y[i] := x[i]", x=x, tangents={"x": direction}))

    def test_equal_calls_give_equal_bits(self):
        inputs = {"A": sample(30, 40), "B": sample(40, 50), "x": sample(50)}
        results = [tc.contract(CHAIN + " |> tanh", **inputs).tobytes() for _ in range(5)]
        assert len(set(results)) == 1

    def test_one_text_with_changing_shapes_and_types(self):
        for shape, dtype in itertools.product([(2, 3), (1, 1), (3, 0), (4, 2)], ["f8", "c16", "i8"]):
            A = (9 * sample(*shape)).astype(dtype)
            result = tc.contract(MATMUL, A=A, B=A.T)
            assert_close(result, A @ A.T)
            assert result.dtype == A.dtype

    def test_from_several_threads(self):
        matrices = [sample(3 + seed % 3, 4, seed=seed) for seed in range(24)]
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda X: tc.contract_grad("s := sin(X[row,column])", X=X)["X"], matrices))
        assert_close(tuple(found), tuple(map(np.cos, matrices)))


class TestGradients:
    def test_with_no_cotangent_the_entries_are_summed(self, A, B):
        ones = np.ones((2, 4))
        assert_close(tc.contract_grad(MATMUL, A, B), {"A": ones @ B.T, "B": A.T @ ones})

    def test_with_no_cotangent_the_real_parts_are_summed(self):
        z = sample(3, complex=True)
        assert_close(tc.contract_grad("y[i] := z[i]^2", z=z), {"z": 2 * z.conj()})

    def test_value_and_grad(self, A, B):
        cotangent = sample(2, 4)
        expected = A @ B, {"A": cotangent @ B.T, "B": A.T @ cotangent}
        assert_close(tc.value_and_grad(MATMUL, A, B, cotangent=cotangent), expected)

    def test_a_python_number_as_the_cotangent_of_a_scalar(self, A):
        assert_close(tc.contract_grad("s := A[i,j]^2", A=A, cotangent=3), {"A": 6 * A})

    @pytest.mark.parametrize(
        ("wrt", "names"), [("bias", ["bias"]), (["x"], ["x"]), (("x", "bias"), ["bias", "x"])]
    )
    def test_wrt_is_a_name_or_several(self, wrt, names):
        x, bias = sample(3), sample(3, seed=1)
        expected = {"x": bias, "bias": x}
        gradients = tc.contract_grad("s := x[i]*bias[i]", x=x, bias=bias, wrt=wrt)
        assert_close(gradients, {name: expected[name] for name in names})

    def test_by_default_wrt_is_what_is_used_as_a_value(self):
        gradients = tc.contract_grad(
            "s := c*x[I[i]]*mask[i]*counts[i]*w[$k]*size(shaped, 0) (i in range($n))",
            c=2.0,
            x=np.ones(3),
            I=np.array([0, 2]),
            mask=np.array([True, False]),
            counts=np.array([3, 4]),
            w=np.ones(2),
            k=1,
            shaped=np.ones(5),
            n=2,
        )
        assert_close(gradients, {"c": 15, "x": [30, 0, 0], "counts": [10, 0], "w": [0, 30]})

    def test_an_input_that_does_not_reach_the_result_has_zeros(self, A, B):
        gradients = tc.contract_grad("t := B[j,k]; s := A[i,j]", A=A, B=B, wrt=["A", "B"])
        assert_close(gradients, {"A": np.ones_like(A), "B": np.zeros_like(B)})

    @pytest.mark.parametrize("name", ["C", "missing"])
    def test_wrt_must_be_an_input(self, A, B, name):
        with pytest.raises(tc.InputError) as caught:
            tc.contract_grad(MATMUL, A, B, wrt=name)
        assert_mentions(caught.value, name)

    @pytest.mark.parametrize("shape", [(4, 2), (2, 1), (2, 4, 1)])
    def test_a_cotangent_must_have_the_shape_of_the_result(self, A, B, shape):
        with pytest.raises(tc.TensorCalcError):
            tc.contract_grad(MATMUL, A, B, cotangent=np.ones(shape))

    def test_several_results(self, A):
        x, dy = sample(3), sample(2)
        both = {"A": np.outer(dy, x), "x": dy @ A + 6 * x}
        assert_close(tc.contract_grad(TWO_RESULTS, A, x, cotangent=(dy, 3.0)), both)
        assert_close(tc.contract_grad(TWO_RESULTS, A, x, cotangent=(None, 3.0)), {"A": 0 * A, "x": 6 * x})
        assert_close(tc.vjp(TWO_RESULTS, A, x)[1]((dy, None)), {"A": np.outer(dy, x), "x": dy @ A})

    @pytest.mark.parametrize("cotangent", [None, (np.ones(2),), (np.ones(2), 1.0, 1.0)])
    def test_several_results_need_a_cotangent_each(self, A, cotangent):
        with pytest.raises(tc.InputError):
            tc.contract_grad(TWO_RESULTS, A, sample(3), cotangent=cotangent)

    def test_one_array_passed_under_two_names(self):
        X = sample(3, 3)
        ones = np.ones((3, 3))
        assert_close(tc.contract_grad(MATMUL, A=X, B=X), {"A": ones @ X.T, "B": X.T @ ones})


class TestPullbacks:
    def test_can_be_called_again(self, A, B):
        value, pullback = tc.vjp(MATMUL + " |> tanh", A, B)
        assert_close(value, np.tanh(A @ B))
        for seed in (0, 1, 0):
            cotangent = sample(2, 4, seed=seed)
            inner = cotangent / np.cosh(A @ B) ** 2
            gradients = pullback(cotangent)
            assert_close(gradients, {"A": inner @ B.T, "B": A.T @ inner})
            assert_close(cotangent, sample(2, 4, seed=seed), 0)
            gradients["A"][...] = np.nan

    def test_outlive_changes_to_the_inputs_and_the_result(self):
        x, w, I = sample(3), sample(2), np.array([2, 0])
        y = np.exp(x[I] * w)
        expected = {"x": [w[1] * y[1], 0, w[0] * y[0]], "w": x[I] * y}
        value, pullback = tc.vjp("y[i] := exp(x[I[i]]*w[i])", x=x, w=w, I=I)
        x[...], w[...], I[...], value[...] = 7, 8, 1, 9
        assert_close(pullback(np.ones(2)), expected)

    def test_outlive_later_calls(self, A, B):
        _, pullback = tc.vjp(MATMUL, A, B, wrt="A")
        tc.vjp(MATMUL, 2 * A, 3 * B, wrt="A")
        assert_close(pullback(np.ones((2, 4))), {"A": np.ones((2, 4)) @ B.T})


class TestForwardMode:
    def test_an_omitted_tangent_is_zero(self, A, B):
        dA, dB = sample(2, 3, seed=1), sample(3, 4, seed=1)
        assert_close(tc.jvp(MATMUL, A, B, tangents={"A": dA, "B": dB}), (A @ B, dA @ B + A @ dB))
        assert_close(tc.jvp(MATMUL, A, B, tangents={"B": dB}), (A @ B, A @ dB))
        assert_close(tc.jvp(MATMUL, A, B, tangents={}), (A @ B, np.zeros((2, 4))))

    def test_several_results(self, A):
        x, dA = sample(3), sample(2, 3, seed=1)
        assert_close(tc.jvp(TWO_RESULTS, A, x, tangents={"A": dA}), ((A @ x, x @ x), (dA @ x, 0.0)))

    def test_functions_that_are_not_analytic(self):
        z, dz = sample(3, complex=True), sample(3, seed=1, complex=True)
        _, tangent = tc.jvp("y[i] := conj(z[i]) + abs2(z[i])", z=z, tangents={"z": dz})
        assert_close(tangent, dz.conj() + 2 * (z.conj() * dz).real)

    def test_bad_tangents(self, A, B):
        with pytest.raises(tc.InputError):
            tc.jvp(MATMUL, A, B, tangents={"missing": A})
        with pytest.raises(tc.TensorCalcError):
            tc.jvp(MATMUL, A, B, tangents={"A": B})


class TestJacobianAndHessian:
    def test_jacobian(self, A):
        x = sample(3)
        expected = {"A": 2 * np.einsum("ik,j->ikj", np.eye(2), x), "x": 2 * A, "c": A @ x}
        assert_close(tc.jacobian("y[i] := c*A[i,j]*x[j]", c=2.0, A=A, x=x), expected)

    def test_jacobian_of_a_scalar_is_the_gradient(self, A):
        assert_close(tc.jacobian("s := sin(A[i,j])", A=A, wrt="A"), {"A": np.cos(A)})

    def test_jacobian_over_an_ellipsis(self, A):
        expected = np.diag(np.cos(A).ravel()).reshape(2, 3, 2, 3)
        assert_close(tc.jacobian("y[...] := sin(A[...])", A=A), {"A": expected})

    def test_hessian(self):
        Q, x = sample(3, 3), sample(3)
        mixed = np.einsum("ik,j->ijk", np.eye(3), x) + np.einsum("jk,i->ijk", np.eye(3), x)
        expected = {
            "x": {"x": Q + Q.T, "Q": mixed.transpose(2, 0, 1)},
            "Q": {"x": mixed, "Q": np.zeros((3, 3, 3, 3))},
        }
        assert_close(tc.hessian("s := x[i]*Q[i,j]*x[j]", x=x, Q=Q), expected)
        assert_close(tc.hessian("s := x[i]*Q[i,j]*x[j]", x=x, Q=Q, wrt="x"), {"x": {"x": Q + Q.T}})

    @pytest.mark.parametrize("call", ["jacobian", "hessian"])
    @pytest.mark.parametrize(
        ("text", "x"),
        [
            ("s := abs2(x[i])", np.array([1j, 2])),
            ("s := im*x[i]", np.ones(2)),
            ("s := x[i]; t := x[i]^2; return s, t", np.ones(2)),
        ],
    )
    def test_need_one_result_and_real_values(self, call, text, x):
        with pytest.raises(tc.TensorCalcError):
            getattr(tc, call)(text, x=x)

    def test_hessian_needs_a_scalar(self):
        with pytest.raises(tc.TensorCalcError):
            tc.hessian("y[i] := x[i]^3", x=np.ones(2))


class TestPrograms:
    def test_inputs_and_outputs(self):
        program = tc.compile(TWO_RESULTS)
        assert isinstance(program, tc.Program)
        assert (tuple(program.inputs), tuple(program.outputs)) == (("A", "x"), ("y", "s"))

    def test_is_called_like_contract_and_serves_as_a_source(self, A, B):
        program = tc.compile(MATMUL)
        for result in (
            program(A, B),
            program(B=B, A=A),
            program({"A": A, "B": B}),
            tc.contract(program, A, B),
        ):
            assert_close(result, A @ B)
        assert_close(tc.compile(program)(A, B, optimize="greedy"), A @ B)
        assert_close(tc.contract_grad(program, A, B, wrt="A"), {"A": np.ones((2, 4)) @ B.T})

    @pytest.mark.parametrize("name", ["inputs", "outputs"])
    def test_is_immutable(self, name):
        with pytest.raises(AttributeError):
            setattr(tc.compile(MATMUL), name, ())

    @pytest.mark.parametrize("clone", [copy.deepcopy, lambda program: pickle.loads(pickle.dumps(program))])
    def test_can_be_pickled_and_copied(self, A, B, clone):
        ones = np.ones((2, 4))
        for program, arguments, expected in [
            (tc.compile(MATMUL), (A, B), A @ B),
            (tc.compile("ij,jk->ik"), (A, B), A @ B),
            (tc.network([[0, 1], [1, 2]], [0, 2]), (A, B), A @ B),
            (tc.derive(MATMUL), (A, B, ones), (ones @ B.T, A.T @ ones)),
        ]:
            program(*arguments)
            assert str(clone(program)) == str(program)
            assert_close(clone(program)(*arguments), expected)

    def test_printing_keeps_the_order_of_the_inputs(self):
        assert tuple(tc.compile(str(tc.compile(f"given B, A\n{MATMUL}"))).inputs) == ("B", "A")


class TestEinsumStrings:
    @pytest.mark.parametrize(
        "specification",
        [
            "ij,jk->ik",
            "ij,jk",
            "ji",
            "ii",
            "ii->i",
            "ij->",
            " ij , jk -> ki ",
            "i,i,i->i",
            "ij,->ij",
            "bA,Ac",
        ],
    )
    def test_agree_with_numpy(self, specification):
        terms = specification.replace(" ", "").partition("->")[0].split(",")
        operands = [sample(*[3] * len(term), seed=seed) for seed, term in enumerate(terms)]
        expected = np.einsum(specification, *operands)
        assert_close(tc.contract(specification, *operands), expected)
        assert_close(tc.contract(str(tc.compile(specification)), *operands), expected)

    def test_inputs_are_numbered(self, A, B):
        assert tuple(tc.compile("ij,jk->ik").inputs) == ("x0", "x1")
        gradients = tc.contract_grad("ij,jk->ik", x1=B, x0=A)
        assert_close(gradients, {"x0": np.ones((2, 4)) @ B.T, "x1": A.T @ np.ones((2, 4))})

    def test_an_ellipsis(self):
        A, B = sample(5, 2, 2, 3), sample(5, 2, 3, 4)
        assert_close(tc.contract("...ij,...jk->...ik", A, B), A @ B)

    @pytest.mark.parametrize("specification", ["αβ,βγ->αγ", "×·,·−->×−", "\u00b5\u03bc,\u03bck->\u00b5k"])
    def test_any_character_may_be_an_index(self, A, B, specification):
        assert_close(tc.contract(specification, A, B), A @ B)
        assert_close(tc.contract(str(tc.compile(specification)), A, B), A @ B)


class TestNetworks:
    def test_labels_are_any_hashable_values(self, A, B):
        program = tc.network([[("row", 0), 7], [7, "7"]], output=["7", ("row", 0)])
        assert tuple(program.inputs) == ("x0", "x1")
        assert_close(program(A, B), (A @ B).T)
        assert_close(tc.contract(str(program), A, B), (A @ B).T)

    def test_by_default_everything_is_summed(self, A):
        assert_close(tc.network([[0, 1], [], [0, 1]])(A, 2.0, A), 2 * np.sum(A * A))

    def test_a_long_ring(self):
        rotation = np.array([[np.cos(0.01), -np.sin(0.01)], [np.sin(0.01), np.cos(0.01)]])
        ring = tc.network([[n, (n + 1) % 200] for n in range(200)])
        assert_close(ring(*[rotation] * 200), 2 * np.cos(2.0))

    def test_an_output_label_must_be_on_an_input(self, A):
        with pytest.raises(tc.TensorCalcError):
            tc.network([[0, 1]], [2])(A)


class TestOptions:
    @pytest.mark.parametrize(
        "optimize",
        [
            "auto",
            "greedy",
            "optimal",
            "dp",
            [(0, 1), (0, 1)],
            [(1, 2), (0, 1)],
            [(0, 2), (0, 1)],
            True,
            False,
        ],
        ids=str,
    )
    def test_the_order_does_not_change_the_answer(self, A, B, optimize):
        x = sample(4)
        value, gradients = tc.value_and_grad(CHAIN, A, B, x, optimize=optimize, wrt="x")
        assert_close(tc.contract(CHAIN, A, B, x, optimize=optimize), A @ B @ x)
        assert_close((value, gradients), (A @ B @ x, {"x": (A @ B).sum(axis=0)}))

    def test_a_path_is_followed(self):
        # Only the order that first joins the large number to the small one stays finite.
        inputs = {"a": np.full((2, 2), 1e200), "b": np.full((2, 2), 1e200), "c": np.full((2, 2), 1e-200)}
        result = tc.contract("y[i,l] := a[i,j]*b[j,k]*c[k,l]", **inputs, optimize=[(1, 2), (0, 1)])
        assert_close(result, np.full((2, 2), 4e200))

    def test_an_optimiser_is_consulted(self, A, B):
        class Recording(opt_einsum.paths.PathOptimizer):
            calls = 0

            def __call__(self, inputs, output, size_dict, memory_limit=None):
                self.calls += 1
                return opt_einsum.paths.greedy(inputs, output, size_dict)

        optimiser, x = Recording(), sample(4)
        assert_close(tc.contract(CHAIN, A, B, x, optimize=optimiser), A @ B @ x)
        assert optimiser.calls > 0

    @pytest.mark.parametrize(
        "option",
        [{"optimize": "no such search"}, {"optimize": [(0, 7), (0, 1)]}, {"order": "sideways"}],
        ids=str,
    )
    def test_bad_options(self, A, B, option):
        with pytest.raises(tc.InputError):
            tc.contract(CHAIN, A, B, sample(4), **option)

    @pytest.mark.parametrize("target", ["".join(order) for order in itertools.permutations("bik")])
    def test_order_c(self, target):
        A, B = np.asfortranarray(sample(2, 3, 4)), np.asfortranarray(sample(2, 4, 5))
        specification = f"bij,bjk->{target}"
        value, gradients = tc.value_and_grad(specification, A, B, order="C")
        results = [tc.contract(specification, A, B, order="C"), value]
        assert_close(tuple(results), (np.einsum(specification, A, B),) * 2)
        assert all(array.flags.c_contiguous for array in [*results, *gradients.values()])

    def test_order_c_without_a_product(self, A):
        result = tc.contract("y[j,i] := exp(A[i,j])", A=A, order="C")
        assert_close(result, np.exp(A).T)
        assert result.flags.c_contiguous


class TestErrors:
    def test_are_all_value_errors(self):
        for kind in (tc.ParseError, tc.ShapeError, tc.InputError, tc.LimitError):
            assert issubclass(kind, tc.TensorCalcError)
        assert issubclass(tc.TensorCalcError, ValueError)

    def test_show_the_line_at_fault_with_a_caret(self, A, B):
        with pytest.raises(tc.ShapeError) as caught:
            tc.contract(f"{MATMUL}\ns := C[row,column]*A[row,column]", A, B)
        assert "s := C[row,column]*A[row,column]" in str(caught.value)
        assert has_caret(caught.value)
        assert_mentions(caught.value, "column", "C", "A", 3, 4)

    def test_survive_pickling(self, A):
        with pytest.raises(tc.ShapeError) as caught:
            tc.contract(MATMUL, A, A)
        clone = pickle.loads(pickle.dumps(caught.value))
        assert (type(clone), str(clone)) == (tc.ShapeError, str(caught.value))

    @pytest.mark.parametrize("source", [None, 3, ["s := x[i]"]], ids=str)
    def test_a_source_of_the_wrong_type(self, source):
        with pytest.raises(tc.TensorCalcError):
            tc.contract(source, x=np.ones(2))


def test_keywords_are_compared_as_python_compares_names():
    assert tc.contract("s := 2*\N{MICRO SIGN}", **{"\N{MICRO SIGN}": 3}) == 6


def test_a_list_of_masked_rows_is_refused():
    with pytest.raises(tc.InputError, match="masked"):
        tc.contract("s := x[i,j]", x=[np.ma.array([1.0, 2.0], mask=[True, False])])

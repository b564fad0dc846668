"""Jobs that users of other tools have asked for."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.reference import differences, interpret
from tests.support import STEP, assert_close, reference_loss, sample


class TestRepeatWithAnIntegerExponent:
    TEXT = """
        repeated_E[i,(j,r)] := E[i,j] (r in range(3))
        repeated_G[k,(j,r)] := G[k,j] (r in range(3))
        y[k] := repeated_G[k,c]*prod[i](x[i]^repeated_E[i,c])
    """
    JACOBIAN = np.array([[3, 4.5], [4.5, 3]])

    @pytest.fixture
    def inputs(self):
        return {
            "G": np.array([[0, 1.5, 1], [1.5, 1, 1.5]]),
            "E": np.array([[0, 0, 1], [0, 1, 0]]),
            "x": np.array([1.0, 2.0]),
        }

    def test_value(self, contract, inputs):
        monomials = np.prod(inputs["x"][:, None] ** np.repeat(inputs["E"], 3, axis=1), axis=0)
        assert_close(contract(self.TEXT, **inputs), np.repeat(inputs["G"], 3, axis=1) @ monomials)

    def test_the_exponent_is_left_out_by_wrt(self, inputs):
        assert_close(tc.jacobian(self.TEXT, **inputs, wrt="x"), {"x": self.JACOBIAN})

    def test_the_exponent_is_left_out_by_stop_gradient(self, inputs):
        blocks = tc.jacobian(
            self.TEXT.replace(":= E[i,j]", ":= stop_gradient(E[i,j])"), **inputs, wrt=["x", "E"]
        )
        assert_close(blocks, {"x": self.JACOBIAN, "E": np.zeros((2, 2, 3))})

    def test_the_jacobian_to_the_exponent(self):
        blocks = tc.jacobian("y[(j,r)] := x[0]^E[j] (r in range(2))", x=np.array([3]), E=np.array([1, 2]))
        first, second = 3.295836866004329, 9.887510598012987
        assert_close(
            blocks, {"E": [[first, 0], [first, 0], [0, second], [0, second]], "x": [[1], [1], [6], [6]]}
        )


class TestDiagonalEmbedding:
    TEXT = "y[i,i,k] := x[i,k]; s := y[i,j,k]^2"

    def test_gradient(self):
        x = sample(5, 4)
        assert_close(tc.value_and_grad(self.TEXT, x=x), (np.sum(x**2), {"x": 2 * x}))

    def test_after_a_single_precision_softmax(self):
        logits = sample(5, 4).astype(np.float32)
        text = f"x[i,k] := exp(logits[i,k] - logsumexp[k](logits[i,k])); {self.TEXT}"
        value, gradients = tc.value_and_grad(text, logits=logits)
        p = np.exp(logits.astype(float))
        p /= p.sum(axis=1, keepdims=True)
        assert_close(value, np.sum(p**2), 1e-6)
        assert_close(gradients["logits"], 2 * p * (p - np.sum(p**2, axis=1, keepdims=True)), 1e-6)
        assert (value.dtype, gradients["logits"].dtype) == (np.float32, np.float32)

    def test_the_zeros_count_where_they_matter(self, contract):
        x = sample(5, 4)
        text = "y[i,i,k] := x[i,k]; s := exp(y[i,j,k])"
        assert_close(contract(text, x=x), np.exp(x).sum() + 5 * 4 * 4)
        assert_close(tc.contract_grad(text, x=x), {"x": np.exp(x)})
        assert contract("y[i,i,k] := -abs(x[i,k]); (max) s := y[i,j,k]", x=x) == 0

    def test_the_zeros_are_there_when_it_is_returned(self, contract):
        x = sample(5, 4)
        expected = np.eye(5)[:, :, None] * x, np.sum(x**2)
        assert_close(contract(f"{self.TEXT}; return y, s", x=x), expected)


def test_a_loss_after_the_four_tensor_step():
    text, T = f"{STEP}\nloss := sin(M[a,A,c,C])", 0.5 * sample(2, 2, 2, 2)
    direction = sample(2, 2, 2, 2, seed=1)
    value, gradients = tc.value_and_grad(text, T=T)
    by_loops = (
        interpret(text, T=T),
        differences.derivative_along(reference_loss(text), {"T": T}, {"T": direction}),
    )
    assert_close((value, np.vdot(gradients["T"], direction)), by_loops, 1e-8)
    assert_close(tc.jvp(text, T=T, tangents={"T": direction}), by_loops, 1e-8)

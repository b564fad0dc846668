"""Our own kernel for products, at shifted positions and in any layout, against unrolled copies in NumPy."""

import numpy as np
import pytest

import tensorcalc as tc
from tests.generators import seeds, with_layout
from tests.support import assert_close, peak_bytes, sample

EDGES = ("", "pad", "mod", "clamp")


class Convolution:
    """Of a random rank, with a stride, a dilation and an edge along each axis, and its axes in any order."""

    def __init__(self, seed):
        random = np.random.default_rng(seed)
        rank = seed % 3 + 1
        self.places, self.taps = "ijk"[:rank], "pqr"[:rank]
        self.lengths = dict(zip("nco", random.integers([1, 8, 8], [4, 20, 40]), strict=True))
        self.subscripts, self.positions, self.sides = {"n": "n", "c": "c"}, [], {}
        for place, tap in zip(self.places, self.taps, strict=True):
            stride, dilation, taps = random.integers(1, [4, 3, 4])
            count, edge = random.integers(*[(60, 200), (9, 20), (4, 7)][rank - 1]), random.choice(EDGES)
            self.lengths |= {place: count, tap: taps}
            positions = stride * np.arange(count)[:, None] + dilation * np.arange(taps) - bool(edge)
            side = self.sides[place] = positions.max() + 1 - bool(edge)
            wrapped = positions % side if edge == "mod" else positions.clip(0, side - 1)
            self.positions.append((positions if edge == "pad" else wrapped)[..., None] == np.arange(side))
            plain = f"{stride}*{place} + {dilation}*{tap}"
            self.subscripts[place] = f"{edge}({plain} - 1)" if edge else plain
        self.x, self.w, self.y = (
            "".join(random.permutation(list(each)))
            for each in ("nc" + self.places, "oc" + self.taps, "no" + self.places)
        )

    @property
    def source(self):
        x, ranges = (
            ", ".join([self.subscripts[each] for each in self.x]),
            ", ".join([f"{each} in range({self.lengths[each]})" for each in self.places]),
        )
        return f"y[{','.join(self.y)}] := x[{x}]*w[{','.join(self.w)}] ({ranges})"

    def shape(self, name):
        lengths = self.lengths | self.sides if name == "x" else self.lengths
        return [lengths[each] for each in getattr(self, name)]

    def einsum(self, result, **arrays):
        """Each axis of `x` is picked by a table of zeros and ones."""
        x = self.x.translate(str.maketrans("ijk", "IJK"))
        terms = {"x": x, "w": self.w, "y": self.y}
        tables = [place + tap + place.upper() for place, tap in zip(self.places, self.taps, strict=True)]
        subscripts = ",".join([*[terms[name] for name in arrays], *tables]) + "->" + terms[result]
        operands = [each.astype(float) for each in (*arrays.values(), *self.positions)]
        return np.einsum(subscripts, *operands, optimize=("greedy", 2**26))


@pytest.mark.usefixtures("compile_every_loop")
@pytest.mark.parametrize("seed", seeds(12, family=32))
def test_a_convolution_and_its_gradients(seed):
    case, dtype = Convolution(seed), [np.float64, np.float32][seed % 2]
    print(case.source, case.lengths)
    x, w, y = (sample(*case.shape(name)).astype(dtype) for name in "xwy")
    x = with_layout(x, ["contiguous", "unaligned", "reversed", "contiguous"][seed % 4])
    expected = case.einsum("y", x=x, w=w), {"x": case.einsum("x", y=y, w=w), "w": case.einsum("w", y=y, x=x)}
    actual = tc.value_and_grad(case.source, x=x, w=w, cotangent=y)
    assert_close(actual, expected, 1e-11 if dtype == np.float64 else 1e-5)


def test_a_transposed_convolution():
    source = "y[n,o,2*i+a,2*j+b] := x[n,c,i,j]*w[c,o,a,b]"
    x, w, cotangent = sample(3, 17, 9, 10), sample(17, 11, 3, 4), sample(3, 11, 19, 22)
    value, gradients = np.zeros_like(cotangent), {"x": np.zeros_like(x), "w": np.zeros_like(w)}
    for a, b in np.ndindex(3, 4):
        window = np.s_[..., a : a + 18 : 2, b : b + 20 : 2]
        value[window] += np.einsum("ncij,co->noij", x, w[..., a, b])
        gradients["x"] += np.einsum("noij,co->ncij", cotangent[window], w[..., a, b])
        gradients["w"][..., a, b] = np.einsum("noij,ncij->co", cotangent[window], x)
    assert_close(tc.value_and_grad(source, x, w, cotangent=cotangent), (value, gradients))


def test_a_convolution_makes_no_unrolled_copy():
    source = "y[n,o,i,j] := x[n,c,i+a,j+b]*w[o,c,a,b]"
    x, w = sample(8, 16, 64, 64), sample(16, 16, 5, 5)
    tc.value_and_grad(source, x, w)
    assert peak_bytes(lambda: tc.value_and_grad(source, x, w))[1] < 6 * x.nbytes


@pytest.mark.parametrize("limit", [150_000, 1_500_000, 20_000_000])
def test_a_limit_on_memory_counts_what_the_kernel_packs(limit):
    source, x, w = "y[n,o,t] := x[n,c,t+k]*w[o,c,k]", sample(4, 32, 104), sample(16, 32, 5)
    expected = np.einsum("nctk,ock->not", np.lib.stride_tricks.sliding_window_view(x, 5, 2), w)
    tc.contract(source, x, w, memory_limit=limit)
    result, peak = peak_bytes(lambda: tc.contract(source, x, w, memory_limit=limit))
    assert_close(result, expected)
    assert peak <= limit

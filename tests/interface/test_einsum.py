"""`tc.einsum` against `numpy.einsum`, and einsum strings as the source of the other calls."""

import gc
import itertools
import pickle
import weakref
from fractions import Fraction

import numpy as np
import opt_einsum
import pytest

import tensorcalc as tc
from tensorcalc.interface import requests
from tests.generators import scaled
from tests.support import assert_close, assert_mentions, from_strict, sample, to_strict

SEEDS = scaled(200)
DTYPES = [
    np.dtype(code)
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
]
KINDS = (ValueError, TypeError, IndexError, KeyError, RuntimeError)
CHAIN = "ij,jk,kl,l->i"
LINKS = (sample(2, 3), sample(3, 4), sample(4, 5), sample(5))
A, B, x = sample(2, 3), sample(3, 4), sample(3)


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    assert actual.dtype == expected.dtype
    if expected.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert_close(actual, expected)


def assert_as_numpy(*arguments, **options):
    actual = tc.einsum(*arguments, **options)
    assert_same(actual, np.einsum(*arguments, **options))
    return actual


def exact_array(random, shape, dtype, common):
    """Entries whose products and sums wrap if `common` is an integer type, and are exact in any other."""
    if dtype.kind in "iu" and common.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real, imaginary = random.integers(0 if dtype.kind == "u" else -1, 2, (2, *shape))
    return np.asarray(real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def generated_shapes(random):
    """Subscripts and shapes, with diagonals, empty and stretched axes, and ellipses of several ranks."""
    lengths = {label: random.choice([0, 1, 2, 3], p=[0.03, 0.1, 0.47, 0.4]) for label in "aijBZ"}
    batch = [int(n) for n in random.integers(1, 4, random.integers(3))]
    terms, shapes = [], []
    for _ in range(random.integers(1, 5)):
        labels = [str(label) for label in random.choice(list(lengths), random.integers(4))]
        own = {label: 1 if random.random() < 0.15 else int(n) for label, n in lengths.items()}
        shape = [own[label] for label in labels]
        if random.random() < 0.4:
            place = random.integers(len(labels) + 1)
            labels.insert(place, "...")
            kept = batch[random.integers(len(batch) + 1) :]
            shape[place:place] = [1 if random.random() < 0.25 else n for n in kept]
        terms.append("".join(labels))
        shapes.append(tuple(shape))
    text = ",".join(terms)
    if random.random() < 0.7:
        output = [label for label in lengths if label in text and random.random() < 0.5]
        text += "->" + "".join(random.permutation([*output, "..."]))
    return text, shapes


def interleaved(text, operands):
    def sublist(term):
        number = {label: (ord(label) - 65 if label < "a" else ord(label) - 71) for label in term}
        return [... if label == "*" else number[label] for label in term]

    terms, arrow, output = text.replace("...", "*").partition("->")
    pairs = zip(operands, map(sublist, terms.split(",")), strict=True)
    return [*itertools.chain(*pairs), *[sublist(output)] * bool(arrow)]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_calls(seed):
    random = np.random.default_rng(seed)
    text, shapes = generated_shapes(random)
    dtypes = [DTYPES[random.integers(len(DTYPES))]] * len(shapes)
    if seed % 2:
        dtypes = [DTYPES[random.integers(len(DTYPES))] for _ in shapes]
    common = np.result_type(*dtypes)
    operands = [
        exact_array(random, shape, dtype, common).astype(dtype, order=random.choice(["C", "F"]))
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    arguments = [text, *operands] if seed % 3 else interleaved(text, operands)
    order = str(random.choice(["K", "C", "F"]))
    path = np.einsum_path(*arguments)[0]
    optimize = [None, False, True, "optimal", path][random.integers(5)]
    actual = tc.einsum(*arguments, order=order, optimize=optimize)
    expected = np.einsum(*arguments)
    assert_same(actual, expected[()])
    assert order == "K" or actual.flags[f"{order}_CONTIGUOUS"]
    assert not any(np.shares_memory(actual, operand) for operand in operands)


def test_large_broadcast_products():
    assert_as_numpy("...ij,...jk", sample(5, 1, 40, 30), sample(3, 30, 20))
    assert_as_numpy("bij,bjk->bki", sample(1, 40, 30), sample(6, 1, 50))


@pytest.mark.parametrize(
    "arguments",
    [
        (",i", 2.0, x.astype(np.float32)),
        (",i", 200, np.int8([1, 2])),
        (",i", True, np.int8([1, 2])),
        (",", 1j, np.float32(2)),
        ("", 3),
        ("ij,j", [[1, 2], [3, 4]], (1.5, 2)),
        (b"i,i", x, x),
        (" i j , j -> i ", A, x),
        ("i,i->i", x.astype(">f8"), np.arange(3).astype(">i2")),
        ("i,i", x.astype(np.longdouble), x),
        ("ii,i->i", np.ones((1, 1)), x),
        ("i,i", np.ones(1), np.ones(0)),
        (A, np.array([51, 0]), x, range(1)),
        (A, (26, 25)),
    ],
)
def test_forms_of_arguments(arguments):
    assert_as_numpy(*arguments)


def test_small_integers_wrap():
    hundreds = np.int8([100, 100, 100])
    assert assert_as_numpy("i->", hundreds) == 44
    assert assert_as_numpy("i,i", hundreds, hundreds, dtype=np.int32) == 30000


@pytest.mark.parametrize("length", [16, 64])
def test_a_count_of_true_terms_never_wraps_or_overflows(length):
    # 16^32 is 0 in every integer type, and beyond float32.
    sites = [[np.ones((length, length), bool), [site, site + 1]] for site in range(32)]
    last = np.eye(length, 2, dtype=bool) & [True, False]
    result = tc.einsum(*itertools.chain(*sites), last, [32, 33], [33])
    assert_same(result, np.array([True, False]))


def test_a_count_beyond_every_float_is_refused():
    vectors = [[np.broadcast_to(True, 2**20), [label]] for label in range(52)]
    with pytest.raises(tc.LimitError, match="booleans"):
        tc.einsum(*itertools.chain(*vectors), [])


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
def test_dtype_and_out_under_each_casting(casting):
    for own, wanted, target in itertools.product("?bfDO", [None, *"?BfdO"], [None, *"?hfDO", ">f4"]):
        left, right = np.array([[0.5, 9, 11], [0, 0, 0]]).astype(own), np.array([2, 7, 5.5]).astype(own)
        ours, theirs = [target and np.ones(2, target) for _ in range(2)]
        options = {"dtype": wanted, "casting": casting}
        try:
            expected = np.einsum("ij,j", left, right, out=theirs, **options)
        except TypeError as error:
            # Python's own refusal to make a complex object real passes unchanged.
            kind, words = (
                (TypeError, "complex") if "not 'complex'" in str(error) else (tc.InputError, "cannot be cast")
            )
            with pytest.raises(kind, match=words):
                tc.einsum("ij,j", left, right, out=ours, **options)
            assert ours is None or (ours == 1).all()
        else:
            actual = tc.einsum("ij,j", left, right, out=ours, **options)
            assert_same(actual, expected)
            assert ours is None or actual is ours


def test_a_transpose_is_a_new_array_in_the_dtype_asked_for():
    assert not np.shares_memory(tc.einsum("ij->ji", A), A)
    assert_same(tc.einsum("ij->ji", A, dtype=complex), A.T.astype(complex))


def test_out_may_overlap_an_operand():
    square = sample(4, 4)
    expected = (square @ square).T
    assert tc.einsum("ij,jk->ki", square, square, out=square) is square
    assert_close(square, expected)


def test_out_may_be_strided_stretched_or_without_axes():
    whole = np.zeros((4, 4))
    tc.einsum("ij,jk", A, B, out=whole[::-2])
    assert_close(whole, np.array([[0], [1], [0], [1]]) * (A @ B)[[0, 1, 0, 0]])
    assert_close(tc.einsum("ij,jk", A[:1], B, out=whole), np.einsum("ij,jk", A[:1], B, out=np.zeros((4, 4))))
    assert_same(tc.einsum("i,i", x, x, out=np.zeros(())), np.asarray(x @ x))


@pytest.mark.parametrize("order", ["C", "F", "A", "c", "f", "a"])
@pytest.mark.parametrize("layouts", ["CC", "CF", "FF"])
def test_order(order, layouts):
    operands = np.asarray(sample(2, 3, 4), order=layouts[0]), np.asarray(sample(5, 3), order=layouts[1])
    actual = assert_as_numpy("ijk,lj->kli", *operands, order=order)
    assert actual.strides == np.einsum("ijk,lj->kli", *operands, order=order).strides


@pytest.mark.parametrize(
    "optimize",
    [
        *[None, False, True, "greedy", "optimal", ("greedy", 1), ["optimal", 1e6], "dp", "auto-hq"],
        ["einsum_path", (2, 3), (1, 2), (0, 1)],
        ["einsum_path", (0, 1, 2, 3)],
        ("einsum_path", (0,), (0, 1), (0, 1, 2)),
        [(0, 3), (0, 1), (0, 1)],
        opt_einsum.DynamicProgramming(minimize="size"),
    ],
)
def test_optimize(optimize):
    assert_same(tc.einsum(CHAIN, *LINKS, optimize=optimize), np.einsum(CHAIN, *LINKS))


def test_an_optimiser_is_asked():
    asked = []

    def search(inputs, *rest):
        asked.append(len(inputs))
        return [(0, 1)] * 3

    assert_close(tc.einsum(CHAIN, *LINKS, optimize=search), np.einsum(CHAIN, *LINKS))
    assert asked == [4]


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        (("i->ii", x), {}, tc.ParseError, ["'i'", "twice"]),
        (("i->j", x), {}, tc.ParseError, ["'j'"]),
        (("α", x), {}, tc.ParseError, ["'α'", "letter"]),
        (("y := x[i]", x), {}, tc.ParseError, ["letter"]),
        (("..i", x), {}, tc.ParseError, ["`...`"]),
        (("...i->i", A), {}, tc.ShapeError, ["1 axis", "output"]),
        (("...i->i", A[:1]), {}, tc.ShapeError, ["1 axis", "output"]),
        (("i", A), {}, tc.ShapeError, ["x0", "(2, 3)"]),
        (("i,ij...", x, x), {}, tc.ShapeError, ["x1", "2 axes"]),
        (("ii", A[:1]), {}, tc.ShapeError, ["diagonal", 1, 3]),
        (("ij,ij", A, B), {}, tc.ShapeError, ["i", 2, 3, "x0", "x1"]),
        (("...,...", A, A.T), {}, tc.ShapeError, ["`...`", 2, 3]),
        (("i,i", x), {}, tc.InputError, [2, 1]),
        ((), {}, tc.InputError, ["subscripts"]),
        (("i", x), {"output": x}, tc.InputError, ["output"]),
        ((x, [52]), {"optimize": True}, tc.InputError, ["range(52)"]),
        (("i,i", x, list("abc")), {}, tc.InputError, ["x1"]),
        (("i,ij", x, [[1], [1, 2]]), {}, tc.InputError, ["ragged"]),
        (("i,", x, None), {}, tc.InputError, ["None"]),
        (("i,i", x, np.ones(3, "m8[s]")), {}, tc.InputError, ["x1"]),
        (("i,i", x, x), {"order": 1}, tc.InputError, ["order"]),
        (("i,i", x, x), {"casting": 1}, tc.InputError, ["casting"]),
        (("i,i", x, x), {"dtype": int, "optimize": True}, tc.InputError, ["'unsafe'"]),
        (("i->", x), {"out": np.array(1), "optimize": True}, tc.InputError, ["'unsafe'"]),
        (("i,i->i", x, x), {"out": np.ones(3, int), "optimize": True}, tc.InputError, ["'unsafe'"]),
        (("i,i->i", x, x), {"out": np.ones(3, "f"), "optimize": True, "casting": "safe"}, tc.InputError, []),
        (("ij,ij", A.astype(object), B), {}, tc.ShapeError, ["i", 2, 3]),
        (("i,i", x.astype(object), x), {"out": np.ones(())}, tc.InputError, ["object", "'unsafe'"]),
        (("i",), {}, tc.InputError, [1, 0]),
        ((x,), {}, tc.InputError, ["sublist"]),
        ((x, 0), {}, tc.InputError, ["sublist"]),
        ((x, "i"), {}, tc.InputError, ["sublist"]),
        ((x, [0.0]), {}, tc.InputError, ["sublist"]),
        ((x, [True]), {}, tc.InputError, ["True"]),
        ((x, [-1]), {}, tc.InputError, ["range(52)"]),
        ((x, [0], [52]), {}, tc.InputError, ["range(52)"]),
        (("i,i", x, np.array(list("abc"))), {}, tc.InputError, ["x1"]),
        (("i,i", x, x), {"dtype": "nothing"}, tc.InputError, ["dtype"]),
        (("i,i", x, x), {"dtype": int}, tc.InputError, ["x0", "float64", "int64", "'unsafe'"]),
        (("i,i", x, x), {"order": "Z"}, tc.InputError, ["order"]),
        (("i,i", x, x), {"casting": "any"}, tc.InputError, ["casting"]),
        (("i,i", x, x), {"optimize": 3}, tc.InputError, ["optimize"]),
        (("i,i", x, x), {"optimize": ["einsum_path", (0, 2)]}, tc.InputError, ["(0, 2)"]),
        (("i,i", x, x), {"optimize": ["einsum_path", (0,)]}, tc.InputError, ["unmultiplied"]),
        ((CHAIN, *LINKS), {"optimize": ("best", 10)}, tc.InputError, ["'best'"]),
        (("ij,j", A, x), {"out": np.ones(3)}, tc.ShapeError, ["out", "(2,)", "(3,)"]),
        (("ij,j", A, x), {"out": np.ones(1)}, tc.ShapeError, ["out"]),
        (("ij,j", A, x), {"out": np.ones((1, 2))}, tc.ShapeError, ["out"]),
        (("ij,j", A, x), {"out": np.ones(2, np.float32)}, tc.InputError, ["float32", "'same_kind'"]),
        (("ij,j", A, x), {"out": np.broadcast_to(1.0, 2)}, tc.InputError, ["out", "read-only"]),
        (("ij,j", A, x), {"out": [1.0, 1.0]}, tc.InputError, ["out", "list"]),
    ],
)
def test_what_numpy_refuses_is_refused(arguments, options, error, words):
    with pytest.raises(error) as caught:
        tc.einsum(*arguments, **options)
    assert_mentions(caught.value, *words)
    assert np.all(np.equal(options.get("out", 1), 1))
    with pytest.raises(KINDS) as theirs:
        np.einsum(*arguments, **options)
    assert all(isinstance(caught.value, kind) for kind in KINDS if isinstance(theirs.value, kind))
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (caught.type, str(caught.value))
    assert not str(copy).startswith(("'", '"'))


@pytest.mark.parametrize("optimize", [False, True, "dp", ["einsum_path", (0, 1)]])
def test_objects_keep_their_own_arithmetic(optimize):
    thirds, huge = [Fraction(1, 3), Fraction(2, 3)], np.array([2**62, 2**62])
    assert tc.einsum("i,i", thirds, np.array(thirds), optimize=optimize) == Fraction(5, 9)
    assert tc.einsum(",i", thirds[0], [3, 1], optimize=optimize).tolist() == [1, thirds[0]]
    assert tc.einsum([2**70, 1], [0], huge, [0], optimize=optimize) == 2**132 + 2**62
    assert tc.einsum("i,i", huge, huge, dtype=object, optimize=optimize) == 2**125
    out = np.ones((), object)
    assert tc.einsum("i,i", thirds, [1, 2], out=out, optimize=optimize) is out
    assert out[()] == Fraction(5, 3)
    assert tc.einsum("i,i", huge, huge, out=out, optimize=optimize)[()] == 2**125


def test_objects_give_no_view_and_leave_out_alone_after_an_error():
    objects, out = np.array([[1, 2], [3, None]]), np.ones(2, object)
    transposed = tc.einsum("ij->ji", objects)
    assert transposed.tolist() == [[1, 3], [2, None]]
    assert not np.shares_memory(transposed, objects)
    with pytest.raises(TypeError, match="NoneType"):
        tc.einsum("ij,j", objects, [1, 1], out=out)
    assert out.tolist() == [1, 1]


def test_special_arrays_are_not_taken_for_objects():
    sparse = pytest.importorskip("scipy.sparse")
    for operand, word in (np.ma.array(A, object), "masked"), (sparse.csr_array(A), "sparse"):
        with pytest.raises(tc.InputError, match=word):
            tc.einsum("ij,j", operand, x)


def test_it_can_be_put_in_the_place_of_numpys(monkeypatch):
    monkeypatch.setattr(np, "einsum", tc.einsum)
    assert np.einsum("i,i", [Fraction(1, 2)], [3]) == Fraction(3, 2)


@pytest.mark.parametrize("optimize", [True, "greedy", ("optimal", 100)])
def test_what_numpy_accepts_only_when_it_optimises(optimize):
    assert_as_numpy("a...->a", sample(2, 3, 4), optimize=optimize)
    assert_as_numpy("...i,...i->i", sample(2, 1, 3), sample(4, 3), optimize=optimize)
    assert tc.einsum("ij,jk", A, B, dtype="f", optimize=optimize).dtype == np.float32
    assert_close(tc.einsum("ij,jk", A, B, out=np.ones((2, 4), "f"), optimize=optimize), A @ B, 1e-6)
    out = np.array(0)
    assert tc.einsum("i,i", [0.5, 1.5], [1.0, 3.0], out=out, optimize=optimize) == 5
    with pytest.raises(tc.InputError, match="cannot be cast"):
        tc.einsum("i,i", [0.5, 1.5], [1.0, 2.0], out=out, optimize=optimize)
    assert out == 5


@pytest.mark.parametrize("options", [{}, {"order": "F"}, {"optimize": ["einsum_path", *[(0, 1)] * 3]}])
def test_a_repeated_call_is_not_prepared_again(options, monkeypatch):
    first = tc.einsum(CHAIN, *LINKS, **options)
    monkeypatch.setattr(requests, "value", None)
    assert_same(tc.einsum(CHAIN, *[2 * link for link in LINKS], **options), 16 * first)


def test_caches_hold_no_array():
    operand, out = sample(7, 2).copy(), np.zeros((7, 7))
    tc.einsum("pq,rq", operand, operand, out=out)
    references = [weakref.ref(operand), weakref.ref(out)]
    del operand, out
    gc.collect()
    assert [reference() for reference in references] == [None, None]


# Other libraries. `left` is stretched along `...` and along j.
STRETCHED = "...ij,...jk->...ki"
left, right, weights = sample(1, 2, 1), sample(4, 3, 3, 5), sample(4, 3, 5, 2)
PRODUCT = np.einsum(STRETCHED, left, right)
GRADIENTS = (
    np.einsum("abki,abjk->i", weights, right).reshape(left.shape),
    np.einsum("abki,i,j->abjk", weights, left.ravel(), np.ones(3)),
)


def test_array_api_arrays():
    def strict(array):
        return to_strict({"array": array})["array"]

    assert_same(from_strict(tc.einsum(STRETCHED, strict(left), right, order="F")), PRODUCT)
    for operand in (np.int8([[100, 100], [3, 4]]), np.array([[True, True], [False, False]])):
        assert_same(
            from_strict(tc.einsum("ij,kj", *[strict(operand)] * 2)), np.einsum("ij,kj", operand, operand)
        )
    out = strict(np.zeros(2, complex))
    assert tc.einsum("ij,j", strict(A), strict(x), out=out) is out
    assert_close(from_strict(out), A @ x)
    with pytest.raises(tc.InputError, match="out is a NumPy array"):
        tc.einsum("ij,j", strict(A), x, out=np.zeros(2))


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tensors = [torch.tensor(each, requires_grad=True) for each in (left, right)]
    result = tc.einsum(STRETCHED, *tensors)
    assert_same(result.detach().numpy(), PRODUCT)
    gradients = torch.autograd.grad(result, tensors, torch.tensor(weights))
    assert_close(tuple(gradient.numpy() for gradient in gradients), GRADIENTS)
    single = torch.tensor([1.0, 2.0], requires_grad=True)
    total = tc.einsum("i,i", single, single, dtype=np.float64)
    assert total.dtype == torch.float64
    assert torch.autograd.grad(total, single)[0].tolist() == [2, 4]
    wrapped = tc.einsum("i->", torch.full((3,), 100, dtype=torch.int8))
    assert (wrapped.dtype, wrapped.item()) == (torch.int8, 44)
    out = torch.zeros(2, dtype=torch.float64)
    assert tc.einsum("ij,j", torch.tensor(A), x, out=out) is out
    assert_close(out.numpy(), A @ x)


def test_autograd_boxes():
    autograd = pytest.importorskip("autograd")
    gradient = autograd.grad(lambda *both: (tc.einsum(STRETCHED, *both) * weights).sum(), (0, 1))
    assert_close(gradient(left, right), GRADIENTS)
    assert autograd.grad(lambda scale: tc.einsum(",i->", scale, np.float32([1, 2])))(2.0) == 3


@pytest.mark.parametrize("text", ["ij,j->i", "ij,j", "...j,j", "αβ,β->α"])
def test_einsum_strings_are_sources_of_every_call(text):
    value, seed = A @ x, sample(2)
    gradients = {"x0": np.outer(seed, x), "x1": seed @ A}
    assert_close(tc.contract(text, x0=A, x1=x), value)
    assert_close(tc.contract_grad(text, A, x, cotangent=seed), gradients)
    assert_close(tc.value_and_grad(text, A, x, cotangent=seed), (value, gradients))
    result, pullback = tc.vjp(text, A, x)
    assert_close((result, pullback(seed)), (value, gradients))
    assert_close(tc.jvp(text, A, x, tangents={"x1": 2 * x}), (value, 2 * value))
    assert_close(tc.jacobian(text, A, x), {"x0": np.eye(2)[:, :, None] * x, "x1": A})
    program = tc.compile(text)
    assert (program.inputs, tc.compile(str(program))) == (("x0", "x1"), program)
    assert_close(program(A, x), value)
    assert_close(tc.derive(text)(A, x, seed), tuple(gradients.values()))
    assert tc.explain(text, (2, 3), (3,)).flops == 6
    assert tc.explain(text, A, x, grad=True).flops > 6
    for options in ({}, {"grad": True}, {"view": "network"}):
        assert "x1" in str(tc.graph(text, **options))


def test_the_hessian_of_an_einsum_string():
    blocks = tc.hessian("i,ij,j", sample(2), A, x, wrt=["x0", "x2"])
    assert_close(blocks, {"x0": {"x0": np.zeros((2, 2)), "x2": A}, "x2": {"x0": A.T, "x2": np.zeros((3, 3))}})


def test_jax_arrays_and_tracers():
    import jax

    with jax.enable_x64():
        arrays = jax.numpy.asarray(left), jax.numpy.asarray(right)
        assert_same(np.asarray(tc.einsum(STRETCHED, *arrays)), PRODUCT)
        gradient = jax.jit(jax.grad(lambda *both: (tc.einsum(STRETCHED, *both) * weights).sum(), (0, 1)))
        assert_close(gradient(*arrays), GRADIENTS)
    single = jax.numpy.asarray([1.0, 2.0])
    assert jax.grad(lambda scale: tc.einsum(",i,i", scale, single, jax.numpy.arange(2)))(3.0) == 2
    with pytest.raises(tc.InputError, match="out"):
        tc.einsum("i->i", single, out=single)

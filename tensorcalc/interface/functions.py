"""The public functions.

An option that a signature shows goes back among the keywords, since an input may have the same name.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from tensorcalc.calculus.as_text import derive_source
from tensorcalc.errors import InputError, LimitError, ShapeError
from tensorcalc.frameworks.detection import framework_of
from tensorcalc.interface import requests
from tensorcalc.interface.arguments import chosen_names, free_inputs, with_options
from tensorcalc.interface.constants import Fixed
from tensorcalc.interface.directions import cotangents_given, directions, tangent_given, zero_cotangent
from tensorcalc.interface.entry import entry_point
from tensorcalc.interface.invocation import Invocation, runner_in
from tensorcalc.interface.program import Program, as_parsed
from tensorcalc.interface.results import handed_back, packed
from tensorcalc.interface.shortcuts import answer
from tensorcalc.language.sizes import at_sizes
from tensorcalc.notation import format_source, network_source, parse_julia
from tensorcalc.pipeline import Parsed, with_zero_inputs

Gradients = dict[str, Any]
Names = str | Sequence[str] | None


def contract(source: str | Program, /, *inputs: Any, **keywords: Any) -> Any:
    """Run a program on arrays.

    An index that a statement's left side lacks is summed. Plans are cached, so a repeated call is cheap.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: The inputs in the order of `given`, or else of their first mention. Or one mapping from names
            to inputs, which may have unused names too. Each is a number, a list, or an array, dense or
            sparse.
        **keywords: The inputs by name, and the options below. A keyword that names an input is that input.
        optimize: How to order a product of many tensors: `"thorough"`, the name of one of opt_einsum's
            searches, an optimiser object, or a path.
        memory_limit: The most bytes to hold at once, beyond the inputs. By default, the machine's memory.
        progress: `True` shows a bar during long searches, sliced runs and loops.
        order: `"C"` asks for C-contiguous results. By default they have the cheapest layout.

    Returns:
        A new array of the inputs' library, or a tuple of them if the program has several results. An update
        of an input, such as `y[i] += x[i]`, writes to that array if its library allows it, and returns it.

    Raises:
        ParseError: The text is malformed, or has two readings.
        ShapeError: An array has the wrong number of axes, or lengths do not fit together.
        InputError: An input or an option is missing, unknown or of the wrong kind, or a position in an index
            array is out of range.
        LimitError: The job is beyond a limit on size, memory or time.

    Example:
        >>> print(contract("y[i] := A[i,j]*x[j]", A=[[1, 2], [3, 4]], x=[1, 10]))
        [21 43]
        >>> contract("t := A[i,i]; (max) m[i] := A[i,j]; return t, m", [[1, 2], [3, 4]])
        (np.int64(5), array([2, 4]))
    """
    return answer(requests.value, source if type(source) is str else as_parsed(source), inputs, keywords)


def contract_grad(
    source: str | Program, /, *inputs: Any, cotangent: Any = None, wrt: Names = None, **keywords: Any
) -> Gradients:
    """The gradients of a program's result, by reverse mode.

    They are those of `Re Σ conj(cotangent)*result`: by default, of the sum of the result's entries. No input
    is written to.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: The inputs by position, or one mapping, as for `contract`.
        cotangent: An array of the result's shape; all ones by default. Several results need a tuple, in
            which `None` stands for zero.
        wrt: The name of an input, or several. By default, each input but booleans, bound ones, and those
            that serve only as positions or sizes.
        **keywords: The inputs by name, and the options of `contract`.

    Returns:
        A dict from each name in `wrt` to its gradient, which has the input's shape and dtype. That of an
        integer array is float64.

    Raises:
        InputError: `wrt` names a boolean, a bound input or no input; or several results lack cotangents.
        ShapeError: A cotangent does not fit the shape of its result.
        TensorCalcError: Whatever `contract` raises.

    Example:
        >>> contract_grad("s := x[i]^2", x=[1.0, 3.0])
        {'x': array([2., 6.])}
        >>> contract_grad("y[i] := a*x[i]", a=2.0, x=[1.0, 3.0], cotangent=[0.0, 1.0], wrt="x")
        {'x': array([0., 2.])}
    """
    if cotangent is not None:
        keywords["cotangent"] = cotangent
    if wrt is not None:
        keywords["wrt"] = wrt
    program = source if type(source) is str else as_parsed(source)
    gradients: Gradients = answer(requests.gradients, program, inputs, keywords)
    return gradients


def value_and_grad(
    source: str | Program, /, *inputs: Any, cotangent: Any = None, wrt: Names = None, **keywords: Any
) -> tuple[Any, Gradients]:
    """What `contract` and `contract_grad` return, with the forward work done once.

    No input is written to. If the cotangent depends on the result, use `vjp`.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: The inputs by position, or one mapping, as for `contract`.
        cotangent: An array of the result's shape; all ones by default. Several results need a tuple, in
            which `None` stands for zero.
        wrt: The name of an input, or several. By default, each input but booleans, bound ones, and those
            that serve only as positions or sizes.
        **keywords: The inputs by name, and the options of `contract`.

    Returns:
        The result, and a dict from each name in `wrt` to its gradient.

    Raises:
        InputError: `wrt` names a boolean, a bound input or no input; or several results lack cotangents.
        ShapeError: A cotangent does not fit the shape of its result.
        TensorCalcError: Whatever `contract` raises.

    Example:
        >>> value_and_grad("s := x[i]^2", x=[1.0, 3.0])
        (np.float64(10.0), {'x': array([2., 6.])})
    """
    if cotangent is not None:
        keywords["cotangent"] = cotangent
    if wrt is not None:
        keywords["wrt"] = wrt
    program = source if type(source) is str else as_parsed(source)
    both: tuple[Any, Gradients] = answer(requests.value_and_gradients, program, inputs, keywords)
    return both


@entry_point
def vjp(
    source: str | Program, /, *inputs: Any, wrt: Names = None, **keywords: Any
) -> tuple[Any, Callable[[Any], Gradients]]:
    """The result, and a function from its cotangent to the gradients for `wrt`.

    That function keeps what it needs, so it can be called again, and after the inputs have changed.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: The inputs by position, or one mapping, as for `contract`.
        wrt: The name of an input, or several. By default, each input but booleans, bound ones, and those
            that serve only as positions or sizes.
        **keywords: The inputs by name, and the options of `contract`.

    Returns:
        The result, and `pullback(cotangent)`, which returns what `contract_grad` would. For several results
        it takes a tuple, in which `None` stands for zero.

    Raises:
        InputError: `wrt` names a boolean, a bound input or no input.
        ShapeError: From the pullback, if a cotangent does not fit the shape of its result.
        TensorCalcError: Whatever `contract` raises.

    Example:
        >>> y, pullback = vjp("y[i] := x[i]^2", x=[1.0, 3.0])
        >>> pullback([1.0, 0.5])
        {'x': array([2., 3.])}
    """
    with Invocation.of(as_parsed(source), inputs, with_options(keywords, wrt=wrt), ("wrt",)) as call:
        wrt, results = call.variables(call.options.get("wrt")), call.results
        names = call.program.source.outputs
        try:
            forward = call.job("vjp", wrt, (True,) * len(results))
            runner = call.runner(forward, call.arrays)
        except LimitError:
            forward = call.job("lean vjp", wrt, (True,) * len(results))
            runner = call.runner(forward, call.arrays)
        outputs = runner(call.arrays)
    own, sizes = call.framework, call.sizes.sizes
    # The pullback may be called after the caller has changed the positions.
    entries = {
        name: each.copied()
        for name, each in call.entries.items()
        if name in wrt or name in call.ordered.bound.sparse_results.values()
    }
    patterns = {place: entries[name] for place, name in call.ordered.bound.sparse_results.items()}
    saved, backward = outputs[len(results) :], forward.backward
    assert backward is not None

    @entry_point
    def pullback(cotangent: Any) -> Gradients:
        framework = framework_of(directions(cotangent), own)
        with at_sizes(sizes):
            parts = cotangents_given(cotangent, results, names, patterns, framework)
            absent = tuple([len(saved) + place for place, part in enumerate(parts) if part is None])
            work = with_zero_inputs(backward, absent) if absent else backward
            arrays = [framework.adopt("a saved array", array) for array in saved]
            for part, result in zip(parts, results, strict=True):
                arrays.append(zero_cotangent(result, framework) if part is None else part)
            gradients = runner_in(framework, work, arrays)(arrays)
        sparse = {place: entries[name] for place, name in enumerate(wrt) if name in entries}
        return dict(zip(wrt, handed_back(gradients, sparse), strict=True))

    return packed(handed_back(outputs[: len(results)], patterns)), pullback


@entry_point
def jvp(
    source: str | Program, /, *inputs: Any, tangents: Mapping[str, Any] | None = None, **keywords: Any
) -> tuple[Any, Any]:
    """The result, and its derivative along a direction. No input is written to.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: The inputs by position, or one mapping, as for `contract`.
        tangents: The direction, which is required: a mapping from names of inputs to arrays of their shapes.
            An input that is left out, or mapped to `None`, is held fixed.
        **keywords: The inputs by name, and the options of `contract`.

    Returns:
        The result, and its derivative, of the same shape. Each is a tuple if the program has several results.

    Raises:
        InputError: `tangents` is missing; it names a boolean, a bound input or no input; or the tangent of a
            real input is complex.
        ShapeError: A tangent does not fit the shape of its input.
        TensorCalcError: Whatever `contract` raises.

    Example:
        >>> jvp("s := x[i]^2", x=[1.0, 3.0], tangents={"x": [0.0, 1.0]})
        (np.float64(10.0), np.float64(6.0))
    """
    call = Invocation.of(as_parsed(source), inputs, with_options(keywords, tangents=tangents), ("tangents",))
    tangents = call.options.get("tangents")
    if not isinstance(tangents, Mapping):
        raise InputError(
            "jvp needs tangents={name: array, …}; an input that is left out has the tangent zero"
        )
    tangents = {name: tangent for name, tangent in tangents.items() if tangent is not None}
    wrt = call.variables(list(tangents), "tangents")
    if len(wrt) < len(tangents):
        raise InputError("two keys of tangents spell the same name")
    with call:
        arrays = [
            tangent_given(tangent, call.inputs[name], call.entries.get(name), call.framework)
            for name, tangent in zip(wrt, tangents.values(), strict=True)
        ]
        outputs = call.run(call.job("jvp", wrt), arrays)
    count, patterns = len(call.results), call.sparse_results
    return packed(handed_back(outputs[:count], patterns)), packed(handed_back(outputs[count:], patterns))


def jacobian(
    source: str | Program, /, *inputs: Any, wrt: Names = None, batch: int | None = None, **keywords: Any
) -> Gradients:
    """For each input in `wrt`, the derivatives of the one real result, of shape `result.shape + input.shape`.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: The inputs by position, or one mapping, as for `contract`.
        wrt: The name of an input, or several. By default, each input but booleans, bound ones, and those
            that serve only as positions or sizes.
        batch: How many leading axes of the result and of those inputs are a batch. Each member then gets a
            Jacobian of its own, and the answer has those axes once. By default there are none.
        **keywords: The inputs by name, and the options of `contract`.

    Returns:
        A dict, with the names in `wrt` as keys.

    Raises:
        InputError: The program has several results or a complex one, `wrt` includes a complex or sparse input
            or an unknown name, or the program may mix the members of the batch.
        ShapeError: The result and the inputs in `wrt` do not share `batch` leading axes.
        TensorCalcError: Whatever `contract` raises.

    Example:
        >>> jacobian("y[i] := x[i]^2", x=[1.0, 3.0])["x"].tolist()
        [[2.0, 0.0], [0.0, 6.0]]
        >>> jacobian("y[i] := x[i]^2", x=[1.0, 3.0], batch=1)["x"].tolist()
        [2.0, 6.0]
    """
    if wrt is not None:
        keywords["wrt"] = wrt
    if batch is not None:
        keywords["batch"] = batch
    program = source if type(source) is str else as_parsed(source)
    jacobians: Gradients = answer(requests.jacobians, program, inputs, keywords)
    return jacobians


@entry_point
def hessian(
    source: str | Program, /, *inputs: Any, wrt: Names = None, **keywords: Any
) -> dict[str, Gradients]:
    """The second derivatives of one real scalar.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.
        *inputs: The inputs by position, or one mapping, as for `contract`.
        wrt: The name of an input, or several. By default, each input but booleans, bound ones, and those
            that serve only as positions or sizes.
        **keywords: The inputs by name, and the options of `contract`.

    Returns:
        A dict of dicts, with the names in `wrt` as keys. The block `h[a][b]` has the shape `a.shape +
        b.shape`.

    Raises:
        InputError: The program has several results, the result is complex, or `wrt` includes a complex or
            sparse input or an unknown name.
        ShapeError: The result is not a scalar.
        TensorCalcError: Whatever `contract` raises.

    Example:
        >>> hessian("(*) s := x[i]", x=[2.0, 3.0])["x"]["x"].tolist()
        [[0.0, 1.0], [1.0, 0.0]]
    """
    call, names = requests.real_call(
        "hessian", as_parsed(source), inputs, with_options(keywords, wrt=wrt), ("wrt",)
    )
    with call:
        if shape := call.results[0].lengths:
            cause = (
                f"hessian needs a scalar result, but {call.program.source.outputs[0]} has the shape {shape}"
            )
            raise ShapeError(cause, advice="Add a statement that reduces it to a loss.")
        blocks = iter(handed_back(call.run(call.job("hessian", names)), {}))
    return {first: {second: next(blocks) for second in names} for first in names}


@entry_point
def compile(source: str | Program, /) -> Program:
    """Parse `source` once, to find mistakes early, to inspect it, or to store it.

    It needs no arrays. Plans and machine code are made when the program is called.

    Args:
        source: Text in the notation, an einsum string, or a `Program`.

    Returns:
        A `Program`, which is `source` itself if that is one.

    Raises:
        ParseError: The text is malformed, or has two readings.
        InputError: `source` is neither text nor a `Program`.
        LimitError: The text is too long, or nested too deeply.

    Example:
        >>> norm = compile("n := x[i]^2 |> sqrt")
        >>> norm.inputs, norm([3.0, 4.0])
        (('x',), np.float64(5.0))
    """
    return source if isinstance(source, Program) else Program(as_parsed(source))


@entry_point
def from_julia(text: str, /) -> Program:
    """What a `@tullio`, `@tensor`, `@tensoropt` or `@einsum` statement computes in Julia, on the same arrays.

    Positions count from 1 there, in index arrays too.

    Args:
        text: The statement as it stands in Julia, with its macro and any options.

    Returns:
        A `Program`, which prints as plain notation.

    Raises:
        ParseError: The text is malformed, or a part of it has no exact translation.
        InputError: `text` is not a string.

    Example:
        >>> print(from_julia("@tullio y[i] := i * A[i,1]"))
        y[i] := (i + 1) * A[i,0]
    """
    if not isinstance(text, str):
        raise InputError(f"`from_julia` takes text, not a {type(text).__name__}")
    return compile(format_source(parse_julia(text)))


@entry_point
def network(inputs: Sequence[Sequence[Hashable]], output: Sequence[Hashable] = ()) -> Program:
    """The product of tensors `x0`, `x1`, … whose indices are given as lists of labels.

    Args:
        inputs: For each tensor, a label for each of its axes. Any hashable value is a label.
        output: The labels of the result's axes; the others are summed. By default the result is a scalar.

    Returns:
        A `Program` that takes the tensors in the order of `inputs`.

    Raises:
        InputError: The arguments are not lists of labels, there is no tensor, or `output` has a label that
            no tensor has.
        LimitError: There are more than 100,000 tensors.

    Example:
        >>> print(network([[0, 1], [1]], [0])([[1, 2], [3, 4]], [1, 10]))
        [21 43]
    """
    source = network_source(inputs, output)
    return Program(Parsed(source, format_source(source)))


@entry_point
def derive(source: str | Program, /, wrt: Names = None, complex: bool = False) -> Program:
    """The gradient as a program. It takes the inputs, then `dM` for each result `M`, and returns each `dT`.

    Args:
        source: Text in the notation, an einsum string, or a `Program`. No arrays are needed.
        wrt: The name or names of the inputs to differentiate to. By default, each that is used as a number.
        complex: Whether the formula has to hold for complex inputs too, which adds the conjugates.

    Returns:
        A `Program`, which can be printed, called, and derived again. Bound inputs stay bound in it.

    Raises:
        ParseError: The text is malformed.
        InputError: `wrt` names no input, or the gradient cannot be written without knowing the shapes.

    Example:
        >>> print(derive("C[i,k] := A[i,j]*B[j,k]"))
        given real A, B, dC
        dA[i,j] := dC[i,k] * B[j,k]
        dB[j,k] := A[i,j] * dC[i,k]
        return dA, dB
    """
    program = as_parsed(source)
    usage, inputs = program.usage, free_inputs(program)
    names = chosen_names(
        wrt, inputs, [name for name in inputs if name in usage.numbers and name not in usage.booleans]
    )
    if not names:
        raise InputError("there is no input to differentiate to")
    derived = compile(format_source(derive_source(program.source, usage, names, complex)))
    copies = program.copies if isinstance(program, Fixed) else {}
    return derived.bind(**{name: each for name, each in copies.items() if name in derived.inputs})

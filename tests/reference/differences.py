"""Derivatives by finite differences.

A `function` or a `loss` takes the inputs by keyword; a loss gives one real number. A direction maps
some of the inputs' names to arrays. The gradient to a complex input is ∂L/∂Re + i·∂L/∂Im.
"""

import numpy as np

TOLERANCE = 1e-6
_AGREEMENT = 1e-7
_HALVINGS = 14


def pairing(left, right):
    """Re Σ conj(left)·right, over arrays, tuples of them, or the keys of the dict `left`. None is zero."""
    if isinstance(left, dict):
        return sum(pairing(left[name], right[name]) for name in left)
    if isinstance(left, tuple):
        return sum(pairing(*pair) for pair in zip(left, right, strict=True))
    if left is None:
        return 0.0
    assert np.shape(left) == np.shape(right)
    return float(np.sum(np.conj(left) * right).real)


def loss_of(function, cotangent=None):
    """The loss whose gradient is the pullback of `cotangent`; with none, the sum of the real parts."""
    if cotangent is None:
        return lambda **inputs: float(np.sum(function(**inputs)).real)
    return lambda **inputs: pairing(cotangent, function(**inputs))


def random_like(value, random):
    """Entries of about 1 in the shape of an array, a tuple or a dict; complex where `value` is."""
    if isinstance(value, dict):
        return {name: random_like(item, random) for name, item in value.items()}
    if isinstance(value, tuple):
        return tuple(random_like(item, random) for item in value)
    real, imaginary = random.uniform(-1, 1, (2, *np.shape(value)))
    return np.asarray(real + 1j * imaginary if np.iscomplexobj(value) else real)


def derivative_along(function, inputs, direction):
    """The derivative of `function`, which gives one array, along `direction`."""

    def estimate(step):
        ahead, behind = (function(**_moved(inputs, direction, sign * step)) for sign in (1, -1))
        return (np.asarray(ahead) - np.asarray(behind)) / (2 * step)

    return _limit(estimate, 1e-4)


def second_derivative_along(function, inputs, first, second):
    """The mixed second derivative of `function` along two directions."""

    def estimate(step):
        total = sum(
            one
            * other
            * np.asarray(function(**_moved(_moved(inputs, first, one * step), second, other * step)))
            for one in (1, -1)
            for other in (1, -1)
        )
        return total / (4 * step**2)

    return _limit(estimate, 4e-3)


def gradient(loss, inputs, name):
    """The whole gradient to one input, an entry at a time."""
    units = (1, 1j) if np.iscomplexobj(inputs[name]) else (1,)
    entries = [
        sum(unit * derivative_along(loss, inputs, {name: unit * basis}) for unit in units)
        for basis in _bases(inputs[name])
    ]
    return np.reshape(entries, np.shape(inputs[name]))


def jacobian(function, inputs, name):
    """Of shape `result.shape + input.shape`, for a real input."""
    columns = [derivative_along(function, inputs, {name: basis}) for basis in _bases(inputs[name])]
    return np.stack(columns, axis=-1).reshape(np.shape(columns[0]) + np.shape(inputs[name]))


def hessian(loss, inputs, first, second):
    """Of shape `first.shape + second.shape`, for real inputs."""
    entries = [
        second_derivative_along(loss, inputs, {first: row}, {second: column})
        for row in _bases(inputs[first])
        for column in _bases(inputs[second])
    ]
    return np.reshape(entries, np.shape(inputs[first]) + np.shape(inputs[second]))


def check_gradients(loss, inputs, gradients, seed=0):
    """Asserts that `gradients`, a dict, predicts the change of `loss` along a random direction."""
    direction = _random_direction(inputs, gradients, seed)
    _assert_agree(pairing(gradients, direction), derivative_along(loss, inputs, direction))


def check_second_order(loss, inputs, direction, products, seed=0):
    """Asserts that `products`, a dict, is the gradient of the derivative of `loss` along `direction`."""
    other = _random_direction(inputs, products, seed)
    _assert_agree(pairing(products, other), second_derivative_along(loss, inputs, direction, other))


def _random_direction(inputs, names, seed):
    # A stream of its own, so that the direction is unrelated to inputs drawn from the same seed.
    return random_like({name: inputs[name] for name in names}, np.random.default_rng([seed, 1]))


def _assert_agree(claimed, measured):
    assert abs(claimed - measured) <= TOLERANCE * max(1, abs(measured)), (
        f"the derivative is given as {claimed}, but finite differences find {measured}"
    )


def _bases(array):
    return np.eye(np.size(array)).reshape(np.size(array), *np.shape(array))


def _moved(inputs, direction, step):
    return inputs | {name: inputs[name] + step * change for name, change in direction.items()}


def _limit(estimate, step):
    """Halves the step until two extrapolations agree, which also shrinks it past any nearby kink."""
    coarse, previous = estimate(step), None
    for _ in range(_HALVINGS):
        step /= 2
        fine = estimate(step)
        current = (4 * fine - coarse) / 3
        scale = np.max(np.abs(current), initial=1)
        if previous is not None and np.all(np.abs(current - previous) <= _AGREEMENT * scale):
            return current
        coarse, previous = fine, current
    raise ArithmeticError("finite differences do not settle: the function is not smooth here")

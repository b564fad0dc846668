"""The entries of inputs, and how they lie in memory."""

import math
from dataclasses import dataclass

import numpy as np

from tests.large.formulas import Array

#: These change the entries, and an array that has one cannot be updated.
OVERLAPPING = ("broadcast", "windows")
LAYOUTS = ("C", "Fortran", "permuted", "sliced", "strided", "reversed", "unaligned", "record", "big-endian")


@dataclass(frozen=True)
class Input:
    array: Array
    #: A NumPy dtype, or for a scalar that is no array its type.
    dtype: object
    #: From a generator, a shape and the sizes to real entries, or to complex ones if `array` is complex.
    contents: object
    layout: str = "C"
    #: False for an input that only gives positions or lengths.
    is_value: bool = True
    #: Whether NaN and infinities may be put into it.
    may_be_spoilt: bool = True

    def make(self, random, random_layout, sizes, specials=()):
        shape = tuple(length.of(sizes) for length in self.array.shape)
        entries = np.array(self.contents(random, shape, sizes))
        for special in specials if entries.size else ():
            entries[tuple(_awkward_position(random, length) for length in shape)] = special
        if isinstance(self.dtype, type):
            return self.dtype(entries.item())
        return _laid_out(entries.astype(self.dtype), self.layout, random_layout)


def _awkward_position(random, length):
    """Often at an end, or near enough to the last for two tiles to overlap there."""
    from_the_end = int(2 ** random.uniform(0, 6))
    return random.choice(
        [0, length - 1, max(length - from_the_end, 0), random.integers(length)], p=[0.2, 0.1, 0.5, 0.2]
    )


def _laid_out(array, layout, random):
    """Any gaps between the entries hold NaN, or a large integer, so that reading them shows."""
    shape, dtype = array.shape, array.dtype
    order = random.permutation(array.ndim)
    chosen = [axis == order[0] or random.random() < 0.3 for axis in range(array.ndim)]

    def room(shape):
        return np.full(shape, np.nan if dtype.kind in "fc" else 99, dtype)

    def along_chosen(key):
        # The trailing `...` keeps an array of no axes from turning into a scalar.
        return *[key if is_chosen else slice(None) for is_chosen in chosen], ...

    match layout:
        case "broadcast":
            return np.broadcast_to(array[along_chosen(slice(1))].copy(), shape)
        case "windows":
            row = np.resize(array.ravel(), sum(shape) + 1) if array.size else room(1)
            return np.lib.stride_tricks.as_strided(row, shape, [dtype.itemsize] * array.ndim, writeable=False)
        case "Fortran":
            result = np.empty(shape, dtype, "F")
        case "permuted":
            result = room([shape[axis] for axis in order]).transpose(np.argsort(order))
        case "sliced":
            result = room(np.add(shape, 3 * np.array(chosen), dtype=int, casting="unsafe"))[
                along_chosen(slice(1, -2))
            ]
        case "strided":
            result = room([n * 2 if twice else n for n, twice in zip(shape, chosen, strict=True)])
            result = result[along_chosen(slice(None, None, 2))]
        case "reversed":
            result = room(shape)[along_chosen(slice(None, None, -1))]
        case "unaligned":
            result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(dtype).reshape(shape)
        case "record":
            result = np.zeros(shape, [("tag", np.uint8), ("entry", dtype)])["entry"]
        case "big-endian":
            result = np.empty(shape, dtype.newbyteorder(">"))
        case _:
            result = room(shape)
    result[...] = array
    return result


# Contents


def uniform(low, high, scale=1.0):
    return lambda random, shape, sizes: scale * random.uniform(low, high, shape)


def whole(low, high):
    """With many ties and zeros."""
    return lambda random, shape, sizes: 1.0 * random.integers(low, high + 1, shape)


def constant(value):
    """Equal terms all round in the same direction, which shows a sum that is not blocked."""
    return lambda random, shape, sizes: np.full(shape, value)


def near_one(random, shape, sizes):
    """Factors of a long product, of which a few may be zero."""
    entries = np.array(random.choice([-1, 1], shape) * np.exp(random.uniform(-1, 1, shape) / 2000))
    if entries.size:
        entries.flat[random.integers(entries.size, size=random.choice([0, 0, 1, 2, 20]))] = 0
    return entries


def rising(random, shape, sizes):
    """From below all of `uniform(-1, 1)` to above it."""
    return np.linspace(1.5, -1.5, shape[0])[::-1]


def as_complex(contents):
    return lambda *arguments: contents(*arguments) + 1j * contents(*arguments)


def length_of(length):
    return lambda random, shape, sizes: length.of(sizes)


def positions(limit, spread):
    """An index array whose entries are below the length `limit`."""

    def contents(random, shape, sizes):
        count = limit.of(sizes)
        even = random.integers(count, size=shape)
        match spread:
            case "one":
                return np.full(shape, random.integers(count))
            case "nearly one":
                return np.where(random.random(shape) < 0.98, count - 1, even)
            case "ends":
                return (even % 2) * (count - 1)
            case "skewed":
                return np.minimum(random.zipf(1.5, shape) - 1, count - 1)
            case "sorted":
                return np.sort(even, axis=None).reshape(shape)
        return even

    return contents


SPREADS = ("one", "one", "nearly one", "ends", "skewed", "sorted", "even", "even")


def matrices(order, batch, rows, is_complex, is_hermitian):
    """Matrices whose singular values are evenly spaced from about 1 to about 2, times a scale.

    The first `batch` axes count the matrices and the next `rows` their rows, before all are put in `order`.
    Of a Hermitian one, only the Hermitian part has those values.
    """

    def contents(random, shape, sizes):
        lengths = [shape[order.index(axis)] for axis in range(len(shape))]
        count, height, width = map(math.prod, np.split(lengths, [batch, batch + rows]))
        count, height, width, side = map(int, (count, height, width, min(height, width)))

        def normal(*shape):
            return random.normal(size=shape) + (1j * random.normal(size=shape) if is_complex else 0)

        left, right = (np.linalg.qr(normal(count, length, side)).Q for length in (height, width))
        values = np.linspace(1, 2, side) * (np.pi / 3) * random.choice([-1, 1], (count, 1, side))
        result = (left * values) @ (left if is_hermitian else right).conj().mT
        if is_hermitian:
            noise = normal(count, side, side) / side
            result = result + noise - noise.conj().mT
        return random.choice([1, 1, 1e-3, 50]) * result.reshape(lengths).transpose(order)

    return contents

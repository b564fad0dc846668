"""The same values, laid out in memory in awkward ways."""

import numpy as np

LAYOUTS = ("contiguous", "strided", "reversed", "transposed", "unaligned")


def with_layout(array, layout):
    """A writable copy of `array`."""
    shape, dtype = array.shape, array.dtype
    # The trailing `...` keeps an array of no axes from turning into a scalar.
    match layout:
        case "contiguous":
            result = np.empty(shape, dtype)
        case "strided":
            room = np.zeros([2 * length + 1 for length in shape], dtype)
            result = room[(*[slice(1, None, 2)] * array.ndim, ...)]
        case "reversed":
            result = np.empty(shape, dtype)[(*[slice(None, None, -1)] * array.ndim, ...)]
        case "transposed":
            result = np.empty(shape[1:] + shape[:1], dtype)
            result = np.moveaxis(result, -1, 0) if shape else result
        case "unaligned":
            result = np.zeros(array.nbytes + 1, np.uint8)[1:].view(dtype).reshape(shape)
    result[...] = array
    return result

"""Arrays in JSON, one string each: `float64[2,2] 1.0 2.5 nan -inf`, or for a NumPy scalar `int64 3`."""

import json
import re
import textwrap

import numpy as np

_ARRAY = re.compile(r"(bool|u?int\d+|float\d+|complex\d+)(?:\[([\d,]*)\]|(?= ))((?: \S+)*)")


def encode(value):
    if isinstance(value, dict):
        return {name: encode(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        shape = f"[{','.join(map(str, value.shape))}]" if isinstance(value, np.ndarray) else ""
        return " ".join([value.dtype.name + shape, *map(_written, value.flat)])
    return value


def decode(value):
    """New arrays at each call, since an update writes to them. Lists come back as tuples."""
    if isinstance(value, dict):
        return {name: decode(item) for name, item in value.items()}
    if isinstance(value, list):
        return tuple(map(decode, value))
    if isinstance(value, str) and (match := _ARRAY.fullmatch(value)):
        dtype, shape, entries = np.dtype(match[1]), match[2], match[3].split()
        array = np.array(list(map({"f": float, "c": complex}.get(dtype.kind, int), entries)), dtype)
        return array[0] if shape is None else array.reshape([int(n) for n in shape.split(",") if n]).copy()
    return value


def as_json(value, depth):
    """A line for each item of the outer `depth` levels of dicts, so that a field takes one line."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"[{', '.join(as_json(item, 1) for item in value)}]"
    if not (isinstance(value, dict) and depth):
        return json.dumps(value)
    lines = [f"{json.dumps(name)}: {as_json(item, depth - 1)}" for name, item in value.items()]
    return "{\n" + textwrap.indent(",\n".join(lines), " ") + "\n}"


def _written(entry):
    if entry.dtype.kind in "biu":
        return str(int(entry))
    # The last digits depend on the order of a sum and on the processor, so they are left out.
    return format(entry.item(), ".12g" if np.finfo(entry.dtype).bits == 64 else ".7g")

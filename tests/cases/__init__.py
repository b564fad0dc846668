"""Small programs with the results that Tullio.jl 0.3.9 computes for them."""

import json
from pathlib import Path

import numpy as np
import pytest

_CASES = json.loads(Path(__file__).with_name("tullio.json").read_text(encoding="utf-8"))

TULLIO_CASES = [pytest.param(case, id=case["name"]) for case in _CASES]
TULLIO_GRADIENT_CASES = [pytest.param(case, id=case["name"]) for case in _CASES if case.get("gradients")]


def decode(array):
    data = array["data"]
    if array["dtype"].startswith("complex"):
        data = [complex(*entry) for entry in data]
    return np.array(data, array["dtype"]).reshape(array["shape"])


def decode_all(arrays):
    return {name: decode(array) for name, array in arrays.items()}


def value_tolerance(case):
    return 1e-4 if case["result"]["dtype"] == "float32" else 1e-9


def gradient_tolerance(case):
    return max(value_tolerance(case), 1e-9 if case["gradients_by"] == "tullio" else 1e-5)

"""The installed NumPy's own tests of `einsum`, with ours in its place."""

from importlib import import_module
from unittest import mock

import numpy as np
import pytest

import tensorcalc as tc

PATH = "It tests `einsum_path` alone, which we do not replace."
LEFT_ASIDE = {
    "test_einsum_views": "Our result is never a view.",
    "test_einsum_sorting_behavior": PATH,
    "test_memory_contraints": PATH,
    "test_long_paths": PATH,
    "test_edge_paths": PATH,
}

# Some of its tests take `np.einsum` as a parameter, so ours has to be there while the file is read.
with mock.patch.object(np, "einsum", tc.einsum):
    suite = import_module("numpy._core.tests.test_einsum")

for name, member in vars(suite).items():
    if name.startswith(("test_", "Test")):
        globals()[name] = member


@pytest.fixture(autouse=True)
def calls_ours(request, monkeypatch):
    """Puts our `einsum` in NumPy's place, and makes sure that the test reaches it."""
    if reason := LEFT_ASIDE.get(request.node.originalname):
        pytest.skip(reason)
    calls = []
    monkeypatch.setattr(
        np, "einsum", lambda *given, **options: calls.append(1) or tc.einsum(*given, **options)
    )
    yield
    assert calls or tc.einsum in request.node.callspec.params.values()

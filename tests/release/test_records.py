"""Today's code gives what each release gave, from the texts, pickles and paths that its users stored."""

import json
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tensorcalc as tc
from tests.release.calls import perform
from tests.release.compare import as_tuple, assert_same, tolerance_of
from tests.release.encoding import decode, encode
from tests.release.surface import surface

RECORDS = {
    path.stem: json.loads(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("records/*.json"))
}

# A later version may warn of a text that it finds doubtful, as long as the value stays.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def every(section, having=None):
    entries = {
        f"{release}-{name}": entry
        for release, record in RECORDS.items()
        for name, entry in record[section].items()
        if having is None or entry.get(having)
    }
    assert entries
    return pytest.mark.parametrize("entry", entries.values(), ids=entries)


def made(entry):
    return tc.compile(entry["source"]) if "source" in entry else tc.network(*decode(entry["network"]))


def stored(entry):
    """The programs that the release's `str()` and pickles stand for today."""
    return [
        tc.compile(entry["printed"]),
        *[pickle.loads(each.encode("latin-1")) for each in entry.get("pickles", ())],
    ]


def assert_names(program, entry):
    assert isinstance(program, tc.Program)
    assert {"inputs": program.inputs, "outputs": program.outputs} == decode(entry["names"])


@every("programs")
def test_results(entry):
    for program in [made(entry), *stored(entry)]:
        assert_names(program, entry)
        inputs = decode(entry["inputs"])
        result = tc.contract(program, **inputs)
        assert_same(result, decode(entry["result"]))
        for name, array in inputs.items():
            if name in entry.get("updated", ()):
                assert array is as_tuple(result)[program.outputs.index(name)]
            else:
                assert encode(array) == entry["inputs"][name]


@every("programs", having="gradients")
def test_gradients(entry):
    gradients = tc.contract_grad(made(entry), **decode(entry["inputs"]), cotangent=decode(entry["cotangent"]))
    assert_same(gradients, decode(entry["gradients"]), tolerance=tolerance_of(decode(entry["result"])))


@every("programs", having="derived")
def test_derived_programs(entry):
    program, inputs = made(entry), entry["inputs"]
    assert_near = partial(assert_same, tolerance=tolerance_of(decode(entry["result"])))
    for derived in entry["derived"]:
        inputs, expected = inputs | derived["cotangents"], decode(derived["result"])
        for old in stored(derived):
            assert_names(old, derived)
            assert_near(old(**decode(inputs)), expected)

        # Today's text may differ, and with it the dtypes and the imaginary part of a real input's gradient.
        program = tc.derive(program, complex=derived["complex"])
        assert_names(program, derived)
        pairs = zip(as_tuple(program(**decode(inputs))), as_tuple(expected), strict=True)
        for place, pair in enumerate(pairs):
            assert_near(
                *(map(np.real, pair) if place in derived.get("real parts", ()) else pair), types=False
            )


@every("calls")
def test_other_functions_and_options(entry):
    assert_same(perform(decode(entry)), decode(entry["result"]))


@every("paths")
def test_paths(entry):
    call = decode(entry)
    source, operands, path = call["source"], call["operands"], list(call["path"])
    assert_same(tc.contract(source, *operands, optimize=path), call["result"])
    assert tc.explain(source, *operands, optimize=path).path == path


def assert_extends(new, old):
    """Names, attributes and base classes may be added, and so may parameters that a caller can leave out."""
    assert set(old.get("types", ())) <= set(new.get("types", ()))
    if "parameters" in old:
        added = [each for each in new["parameters"] if each not in old["parameters"]]
        assert [each for each in new["parameters"] if each not in added] == old["parameters"]
        assert all("=" in each or each.startswith("VAR_") for each in added)
        positional = [each for each in old["parameters"] if "POSITIONAL" in each]
        assert new["parameters"][: len(positional)] == positional


@pytest.mark.parametrize("release", RECORDS)
def test_names_signatures_and_attributes(release):
    new, old = surface(), RECORDS[release]["surface"]
    for name, described in old["names"].items():
        assert_extends(new["names"][name], described)
    for function, attributes in old["returned"].items():
        for name, described in attributes.items():
            assert_extends(new["returned"][function][name], described)

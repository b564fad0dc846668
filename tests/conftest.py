import pytest

pytest.register_assert_rewrite("tests.support", "tests.reference.differences")


@pytest.fixture(params=["numpy", "array-api-strict"])
def contract(request):
    """`tc.contract` on each array library in turn. It takes lists or NumPy arrays, and copies them."""
    import tensorcalc as tc
    from tests.support import arrays, from_strict, to_strict

    def run(source, /, **values):
        inputs = arrays(**values)
        strict = to_strict(inputs)
        if request.param == "numpy" or all(strict[name] is inputs[name] for name in inputs):
            return tc.contract(source, **inputs)
        return from_strict(tc.contract(source, **strict))

    return run

"""The public names of the package, with their parameters and attributes."""

import inspect

import tensorcalc as tc

#: The names with an underscore that Python and notebooks use on the caller's behalf.
_PROTOCOLS = ("__call__", "_repr_html_", "_repr_latex_", "_repr_svg_")


def surface():
    source = "D[i,l] := A[i,j]*A[j,k]*A[k,l]"
    returned = {
        "compile": tc.compile(source),
        "explain": tc.explain(source, A=(3, 3), grad=True, wrt="A"),
        "graph": tc.graph(source),
    }
    return {
        "names": {name: _described(getattr(tc, name)) for name in tc.__all__},
        "returned": {function: _attributes(value) for function, value in returned.items()},
    }


def _attributes(value):
    names = [name for name in dir(value) if not name.startswith("_") or name in _PROTOCOLS]
    return {name: _described(getattr(value, name)) for name in names}


def _described(value):
    if isinstance(value, type) and issubclass(value, Exception):
        return {"types": [base.__name__ for base in value.__mro__]}
    if callable(value):
        parameters = inspect.signature(value).parameters.values()
        return {
            "parameters": [f"{each.kind.name} {each.replace(annotation=each.empty)}" for each in parameters]
        }
    return {"types": [base.__name__ for base in type(value).__mro__]}

"""Makes a case's calls through the public functions, and compares all that they give with the oracle."""

import copy
import traceback
import warnings
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import tensorcalc as tc
from tests.large import checks, routes
from tests.large.cases import cases
from tests.large.checks import require
from tests.large.formulas import Assignment
from tests.large.oracle import Oracle


@dataclass
class Report:
    seed: int
    faults: list = field(default_factory=list)
    routes: set = field(default_factory=set)
    #: The calls that were made, and how closely their arrays could be checked.
    counts: Counter = field(default_factory=Counter)


def run(seed):
    report = Report(seed)
    with routes.watching() as report.routes, warnings.catch_warnings(action="error", category=RuntimeWarning):
        for number, case in enumerate(cases(seed)):
            trial = Trial(case, report)
            for name in case.calls:
                trial.attempt(name, getattr(trial, name))
            report.counts["further sizes of a program"] += number > 0
        if number and not report.faults:
            # The bits of a call must not depend on the sizes that were met before it.
            routes.forget_plans()
            trial.attempt("the last call again, with no plans kept", trial.check_again)
    return report


def _arrays_in(answer):
    if isinstance(answer, dict | tuple):
        parts = answer.values() if isinstance(answer, dict) else answer
        return [array for part in parts for array in _arrays_in(part)]
    return [answer]


def _bits(answer):
    return [each.tobytes() for each in _arrays_in(answer)]


def _gradient_type(array):
    return array.dtype if array.dtype.kind in "fc" else np.dtype(np.float64)


def _widened(value, least):
    is_inexact = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"
    return value.astype(np.result_type(value.dtype, least), copy=False) if is_inexact else value


def _is_integer_identity(array):
    return array.dtype == np.int64 and bool((np.abs(array.estimate.value) >= 2.0**63).any())


class Trial:
    """The methods that a case names are called as the package's functions are."""

    def __init__(self, case, report):
        self.case, self.report = case, report
        self.text, self.inputs, self.outputs = case.program.text, case.inputs, case.program.outputs
        self.oracle = Oracle(case.program.statements, case.sizes, case.inputs)
        self.results = [self.oracle.arrays[name] for name in self.outputs]
        self.variables = [self.oracle.inputs[name] for name in case.wrt]
        self.random = np.random.default_rng([case.seed, *case.sizes.values()])
        self.updated = {name: np.copy(self.inputs[name]) for name in case.program.updated}
        self.allocations = {name: checks.allocation_of(value) for name, value in self.inputs.items()}
        #: Of the latest call.
        self.name, self.options, self.function, self.bits = "", {}, None, None

    def attempt(self, name, action):
        notes, self.name = self.oracle.notes, name
        if notes.wraps and (notes.has_open_types or name != "contract"):
            self.report.counts["calls left out, as narrow integers wrap"] += 1
            return
        try:
            action()
        except Exception as error:
            self._restore(self.updated)
            if not (notes.may_be_refused and isinstance(error, tc.InputError) and "not fit" in str(error)):
                cause = error if isinstance(error, checks.Fault) else traceback.format_exc(-3)
                call = f"{name}, wrt={self.case.wrt}, options {self.options}"
                self.report.faults.append(f"{self.case}\n  {call}\n{cause}")

    # The calls

    def contract(self):
        answer = self._call(partial(tc.contract, self.text, **self.inputs), self.results, self.updated)
        self._check_results(answer)

    def value_and_grad(self):
        if cotangents := self._cotangents():
            options = {"cotangent": self._packed(cotangents), "wrt": self.case.wrt}
            function = partial(tc.value_and_grad, self.text, **self.inputs, **options)
            answer, gradients = self._call(function, self.results + self.variables)
            self._check_results(answer)
            self._check_gradients(gradients, cotangents)

    def contract_grad(self):
        """Of the sum of the entries, which needs no cotangent if there is one result."""
        if cotangents := {name: np.ones_like(each) for name, each in self._cotangents().items()}:
            options = {"cotangent": self._packed(cotangents)} if len(self.outputs) > 1 else {}
            function = partial(tc.contract_grad, self.text, **self.inputs, **options, wrt=self.case.wrt)
            self._check_gradients(self._call(function, self.variables), cotangents)

    def vjp(self):
        def both_passes(**options):
            answer, pullback = tc.vjp(self.text, **self.inputs, wrt=self.case.wrt, **options)
            return answer, pullback(self._packed(cotangents))

        if cotangents := self._cotangents():
            answer, gradients = self._call(both_passes, self.results + self.variables, passes=2)
            self._check_results(answer)
            self._check_gradients(gradients, cotangents)

    def jvp(self):
        if any(each.dtype.kind == "b" for each in self.results):
            return
        tangents = dict(zip(self.case.wrt, map(self._direction, self.variables), strict=True))
        function = partial(tc.jvp, self.text, **self.inputs, tangents=tangents)
        answer, changes = self._call(function, 2 * self.results)
        self._check_results(answer)
        expected = self.oracle.tangents(tangents, self.outputs)
        for name, change, result in zip(self.outputs, _arrays_in(changes), self.results, strict=True):
            self._compare(f"the tangent of {name}", change, expected[name], _gradient_type(result))

    def derive(self):
        """The printed gradient. It is written without dtypes, so its own are not checked."""
        if any(each.dtype.kind == "b" for each in self.results):
            return
        cotangents = dict(zip(self.outputs, map(self._direction, self.results), strict=True))
        is_complex = any(each.dtype.kind == "c" for each in self.oracle.inputs.values())
        is_complex = is_complex or self.random.random() < 0.2
        text = str(tc.derive(self.text, wrt=self.case.wrt, complex=is_complex))
        values = [*map(self.inputs.get, tc.compile(self.text).inputs), *cotangents.values()]
        # Each of its statements would round as its own operands do, where the package's gradient is wider.
        arrays = [*self.oracle.inputs.values(), *self.oracle.arrays.values()]
        is_double = any(each.dtype.char in "dD" for each in arrays)
        values = [_widened(each, np.float64 if is_double else np.float32) for each in values]
        # It has no shapes or integer limits either: an empty sum is a plain 0, and an empty maximum is -inf.
        meets_infinity = any(map(_is_integer_identity, arrays)) or (
            any(0 in each.shape for each in arrays) and not all(each.estimate.is_finite for each in arrays)
        )
        gradients = _arrays_in(self._call(partial(tc.contract, text, *values), self.variables))
        expected = self.oracle.gradients(cotangents, self.case.wrt)
        for name, gradient, variable in zip(self.case.wrt, gradients, self.variables, strict=True):
            gradient = gradient if variable.dtype.kind == "c" else gradient.real
            allowed = expected[name].unknown_where(meets_infinity and ~np.isfinite(gradient))
            self._compare(f"the derived gradient to {name}", gradient, allowed)

    def _direction(self, model):
        real, imaginary = self.random.uniform(-1, 1, (2, *model.shape))
        entries = real + 1j * imaginary if model.dtype.kind == "c" else real
        return np.array(entries, _gradient_type(model), order=self.random.choice(["C", "C", "F"]))

    def _cotangents(self):
        """For the results that are not boolean, or now and then for only the first of them."""
        names = [name for name in self.outputs if self.oracle.arrays[name].dtype.kind != "b"]
        names = names[:1] if self.random.random() < 0.2 else names
        return {name: self._direction(self.oracle.arrays[name]) for name in names}

    def _packed(self, cotangents):
        parts = tuple(map(cotangents.get, self.outputs))
        return parts[0] if len(parts) == 1 else parts

    # What holds for every call

    def _call(self, function, models, updated=(), passes=1):
        """A copy of the answer, whose arrays are shaped like `models`. Each of `passes` keeps to a limit."""
        self.report.counts[f"calls of {self.name}"] += 1
        self.options = {"order": self.case.order} if self.case.order else {}
        if self.case.spare_bytes is not None:
            needed = sum(each.estimate.value.size * _gradient_type(each).itemsize for each in models)
            self.options["memory_limit"] = needed + self.case.spare_bytes
        answer = self._within_a_limit(function, passes)

        arrays = dict(enumerate(_arrays_in(answer)))
        for name in updated:
            self._compare(f"the updated {name}", self.inputs[name], self.oracle.arrays[name].estimate)
            if name in self.outputs:
                require(arrays.pop(self.outputs.index(name)) is self.inputs[name], f"{name} is not returned")
        checks.check_new_arrays(arrays.values(), self.inputs.values(), self.case.order)
        answer = copy.deepcopy(answer)
        self._restore(updated)
        for name, value in self.inputs.items():
            require(checks.allocation_of(value) == self.allocations[name], f"the call changed {name}")

        self.function, self.bits = partial(function, **self.options), _bits(answer)
        self.check_again()
        if limit := self.options.get("memory_limit"):
            checks.check_peak(self.function, passes * limit, self.inputs.values())
            self._restore(updated)
        return answer

    def _within_a_limit(self, function, passes):
        """After a refusal, the limit that the error names has to be enough for that pass."""
        first, *others = self.case.program.statements
        is_one_loop = self.name == "contract" and not others and isinstance(first, Assignment)
        entries = self.results[0].estimate.value.size if is_one_loop else None
        # At its very least limit, a network of many factors is sliced so finely that it runs for hours.
        leeway = 4 if len(self.case.program.demands.products) > 4 else 1
        for _ in range(passes):
            try:
                return function(**self.options)
            except tc.LimitError as error:
                limit = self.options.get("memory_limit")
                self.options["memory_limit"] = leeway * checks.limit_named_by(error, limit, entries)
                self.report.counts["refusals of a memory_limit"] += 1
        return function(**self.options)

    def check_again(self):
        if self.function:
            require(_bits(self.function()) == self.bits, "an equal call gave other bits")
            self._restore(self.updated)

    def _restore(self, names):
        for name in names:
            self.inputs[name][...] = self.updated[name]

    def _check_results(self, answer):
        require(isinstance(answer, tuple) == (len(self.outputs) > 1), "the results are not packed rightly")
        for name, actual, expected in zip(self.outputs, _arrays_in(answer), self.results, strict=True):
            self._compare(name, actual, expected.estimate, expected.dtype)

    def _check_gradients(self, gradients, cotangents):
        require(tuple(gradients) == self.case.wrt, f"the gradients are to {tuple(gradients)}")
        expected = self.oracle.gradients(cotangents, self.case.wrt)
        for name, variable in zip(self.case.wrt, self.variables, strict=True):
            self._compare(
                f"the gradient to {name}", gradients[name], expected[name], _gradient_type(variable)
            )

    def _compare(self, what, actual, expected, dtype=None):
        checks.check_entries(what, actual, expected, None if self.oracle.notes.has_open_types else dtype)
        if actual.size:
            self.report.counts["arrays"] += 1
            self.report.counts["arrays in which an error of 1% would show"] += checks.is_tight(expected)

"""The notation as naive loops. It shares the parser with the library, and nothing else."""

import functools
import itertools
import math

import numpy as np

from tensorcalc.language.expressions import Boundary, Call, Constant, Group, Index, Load, Reduce, Size, Tensor
from tensorcalc.language.syntax import Assignment, Axis, Rearrangement, ZerosLike
from tensorcalc.notation import parse
from tests.reference import rows
from tests.reference.functions import FUNCTIONS, REDUCTIONS, promoted, unaddressed
from tests.reference.ranges import Constraint, Refusal, corners, infer_ranges

_WIDE_TYPES = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64, "c": np.complex128}
_parse = functools.lru_cache(maxsize=64)(parse)


def interpret(source_text, /, **inputs):
    """The program's result as a new array of 64-bit entries; a tuple if there are several."""
    source = _parse(source_text)
    arrays = {name: _widened(value) for name, value in inputs.items()}
    from_contents = set()
    with np.errstate(all="ignore"):
        for statement in source.statements:
            if isinstance(statement, ZerosLike):
                arrays[statement.target] = np.zeros_like(arrays[statement.model])
                continue
            if isinstance(statement, Rearrangement):
                made = _rearranged(statement, arrays, from_contents)
                arrays |= made
                from_contents |= made.keys()
                continue
            loops = _Loops(statement, arrays, from_contents)
            arrays[statement.target] = loops.run()
            if any(loops.reads_contents(root) for root in loops.roots):
                from_contents.add(statement.target)
            elif statement.operator == ":=":
                from_contents.discard(statement.target)
    results = tuple(arrays[name].copy() for name in source.outputs)
    return results[0] if len(results) == 1 else results


def _rearranged(statement, arrays, from_contents):
    """Only for arguments that have all of the target's other indices, and at most one of their own."""
    targets, new = statement.targets, statement.new
    shared = [index for index in targets[0].subscripts if index is not new]
    pieces = []
    for argument in statement.arguments:
        own = [Axis(index) for index in argument.free if index not in shared] or [Axis(Constant(0))]
        piece = Assignment("piece", (*map(Axis, shared), *own), ":=", argument)
        pieces.append((loops := _Loops(piece, arrays, from_contents)).run())
    if statement.function == "concat":
        results = [np.concatenate(pieces, axis=-1)]
    else:
        (keys,) = pieces
        count = min(keys.shape[-1], loops.value(statement.count, {})) if statement.count else keys.shape[-1]
        order = np.zeros((*keys.shape[:-1], count), np.int64)
        for row in np.ndindex(keys.shape[:-1]):
            order[row] = rows.order_of(keys[row].tolist(), statement.selection, count)
        results = [order] if statement.function == "argsort" else [np.take_along_axis(keys, order, -1), order]
    made = {}
    for target, result in zip(targets, results, strict=False):
        copy = Assignment("t", tuple(map(Axis, target.subscripts)), ":=", Load(Tensor("t"), (*shared, new)))
        made[target.tensor.name] = _Loops(copy, {"t": result}, set()).run().astype(result.dtype)
    return made


def _is_computed(position):
    """Whether a subscript is more than a sum of multiples of indices."""
    if isinstance(position, Reduce) or (isinstance(position, Call) and position.function == "int"):
        return True
    if not isinstance(position, Call):
        return False
    varying = [argument for argument in position.arguments if argument.free]
    is_linear = position.function in ("add", "negative") or (
        position.function == "multiply" and not varying[1:]
    )
    return any(map(_is_computed, position.arguments)) or bool(varying and not is_linear)


def _converted(function, number):
    if function != "int":
        return float(np.dtype(function).type(number))
    if not -(2**63) <= number < 2**63:
        raise Refusal(f"{number} is no int64")
    return int(number)


def _widened(value):
    array = np.asarray(value)
    return array.astype(_WIDE_TYPES[array.dtype.kind])


def _nodes(expression):
    yield expression
    for child in expression.children:
        yield from _nodes(child)


def _is_ellipsis(subscript):
    return isinstance(subscript, Index) and subscript.is_ellipsis


def _written_name(index):
    return index.name.partition("#")[0]


def _rename_locals(expression, renamed, numbers):
    """Gives each local index a name of its own, so that none hides another."""

    def visit(child):
        return None if child is None else _rename_locals(child, renamed, numbers)

    match expression:
        case Index():
            return renamed.get(expression, expression)
        case Load(tensor, subscripts):
            return Load(tensor, tuple(map(visit, subscripts)))
        case Call(function, arguments):
            return Call(function, tuple(map(visit, arguments)))
        case Group(indices):
            return Group(tuple(map(visit, indices)))
        case Boundary(kind, position, margins, fill):
            return Boundary(kind, visit(position), margins, visit(fill))
        case Reduce(reduction, indices, body):
            local = {index: Index(f"{index.name}#{next(numbers)}") for index in indices}
            return Reduce(reduction, tuple(local.values()), _rename_locals(body, renamed | local, numbers))
    return expression


class _Loops:
    """One assignment. A point maps each index to a number, and `...` to a tuple of numbers."""

    def __init__(self, statement, arrays, from_contents):
        self.statement = statement
        self.arrays = dict(arrays)
        self.from_contents = from_contents
        self.is_update = statement.operator != ":=" and statement.target in arrays
        if not self.is_update and statement.operator not in (":=", "="):
            raise Refusal(f"{statement.target} is missing")

        numbers = itertools.count()
        self.body = _rename_locals(statement.body, {}, numbers)
        self.finaliser = statement.finaliser and _rename_locals(statement.finaliser, {}, numbers)
        self.subscripts = tuple(axis.subscript for axis in statement.axes)
        self.roots = [self.body, *([self.finaliser] if self.finaliser else []), *self.subscripts]
        self.kept = list({index: None for subscript in self.subscripts for index in subscript.free})
        self.reduced = [index for index in statement.reduced if index not in self.kept]
        self.ellipsis_shape = None
        self.rows = {}
        self.dependent = {
            each.index.name: each for each in statement.clauses if each.start.free + each.stop.free
        }
        self.ranges = self._find_ranges()

    def reads_contents(self, expression):
        return any(
            isinstance(node, Load) and (node.subscripts or node.tensor.name in self.from_contents)
            for node in _nodes(expression)
        )

    # Ranges

    def _find_ranges(self):
        nodes = [node for root in self.roots for node in _nodes(root)]
        indices = [node for node in nodes if isinstance(node, Index)] + self.reduced
        indices += [index for node in nodes if isinstance(node, Reduce) for index in node.indices]

        nodes += [
            node
            for each in self.dependent.values()
            for end in (each.start, each.stop)
            for node in _nodes(end)
        ]
        uses = [(node.tensor.name, node.subscripts) for node in nodes if isinstance(node, Load)]
        uses += [(self.statement.target, self.subscripts)] if self.is_update else []
        constraints = [
            constraint
            for name, subscripts in uses
            if name != "_"
            for constraint in self._constraints(name, subscripts)
        ]
        constraints = [
            each
            for each in constraints
            if not any(_written_name(index) in self.dependent for index in each.subscript.free)
        ]
        constraints += [
            Constraint(node.arguments[0].indices[0], range(len(node.arguments) - 1), True)
            for node in nodes
            if isinstance(node, Call) and node.function == "stack"
        ]
        indices = [index for index in indices if _written_name(index) not in self.dependent]
        stated = [
            Constraint(axis.subscript, range(self.value(axis.length, {})))
            for axis in self.statement.axes
            if axis.length is not None and isinstance(axis.subscript, Index)
        ]

        clauses = {
            clause.index.name: range(self.value(clause.start, {}), self.value(clause.stop, {}))
            for clause in self.statement.clauses
            if clause.index.name not in self.dependent
        }
        settled = {
            index: clauses[_written_name(index)] for index in indices if _written_name(index) in clauses
        }
        if self.ellipsis_shape is not None:
            settled |= {
                index: list(np.ndindex(self.ellipsis_shape)) for index in indices if index.is_ellipsis
            }
        ranges = infer_ranges(indices, settled, constraints, stated, self.value)

        shifted = [axis.subscript for axis in self.statement.axes if axis.from_first]
        for index, values in ranges.items():
            if index.is_ellipsis or index in shifted:
                continue
            if index not in settled and values.start < 0:
                raise Refusal(f"{index.name} starts below 0")
            if not self.is_update and index in self.subscripts and values.start != 0:
                raise Refusal(f"{index.name} does not start at 0")
        return ranges

    def _constraints(self, name, subscripts):
        for subscript, length in self._pair_with_axes(name, subscripts):
            if _is_ellipsis(subscript):
                if self.ellipsis_shape not in (None, length):
                    raise Refusal("... has two shapes")
                self.ellipsis_shape = length
            elif self._tells_nothing(subscript.position if isinstance(subscript, Boundary) else subscript):
                continue
            elif not isinstance(subscript, Boundary):
                yield Constraint(subscript, range(length), isinstance(subscript, Index))
            elif subscript.margins:
                yield Constraint(subscript.position, self._padded(subscript, length))

    def _tells_nothing(self, position):
        return self.reads_contents(position) or _is_computed(position)

    def _pair_with_axes(self, name, subscripts):
        """Each subscript with the length of its axis, and `...` with the shape that it covers."""
        lengths = list(self.arrays[name].shape)
        covered = len(lengths) - len(subscripts) + 1
        for place, subscript in enumerate(subscripts):
            if _is_ellipsis(subscript) and covered >= 0:
                lengths[place : place + covered] = [tuple(lengths[place : place + covered])]
        if len(lengths) != len(subscripts):
            raise Refusal(f"{name} has {self.arrays[name].ndim} axes")
        return zip(subscripts, lengths, strict=True)

    def _padded(self, boundary, length):
        before, after = (self.value(margin, {}) for margin in boundary.margins)
        return range(-before, length + after)

    def _points(self, indices, outer):
        """Each index is taken after those that its range depends on."""
        if not indices:
            yield outer
            return
        waiting = set(map(_written_name, indices))
        index = next(each for each in indices if waiting.isdisjoint(self._needs(each)))
        for value in self._range(index, outer):
            inner = {each: n for each, n in outer.items() if each is not index} | {index: value}
            yield from self._points([each for each in indices if each is not index], inner)

    def _needs(self, index):
        clause = self.dependent.get(_written_name(index))
        return [each.name for each in clause.start.free + clause.stop.free] if clause else []

    def _range(self, index, point):
        if not (clause := self.dependent.get(_written_name(index))):
            return self.ranges[index]
        innermost = {Index(_written_name(each)): value for each, value in point.items()}
        return range(self.value(clause.start, innermost), self.value(clause.stop, innermost))

    # Right sides

    def value(self, expression, point):
        match expression:
            case Index():
                return point[expression]
            case Constant(number):
                return number
            case Call("stack", (Group((index,)), *formulas)):
                return rows.picked([self.value(each, point) for each in formulas], point[index])
            case Call(function, (Group(indices), *formulas)):
                row = list(self._points(indices, point))
                key = (expression, frozenset(row[0].items()), self.arrays.get("_", np.zeros(())).item())
                if key not in self.rows:
                    self.rows[key] = [[self.value(each, inner) for inner in row] for each in formulas]
                return rows.along(function.split()[0], self.rows[key], row.index(point), " " in function)
            case Call("int" | "float32" | "float64" as function, (argument,)):
                return _converted(function, self.value(argument, point))
            case Call(function, arguments):
                return FUNCTIONS[function](*[self.value(argument, point) for argument in arguments])
            case Load(tensor, subscripts):
                array = self.arrays[tensor.name]
                entry = self._entry(self._pair_with_axes(tensor.name, subscripts), point)
                if isinstance(entry, Boundary):
                    fill = False if entry.fill is None else self.value(entry.fill, point)
                    return promoted(fill, array.dtype.type(0).item())
                return array[entry].item()
            case Size(tensor, axis):
                return self.arrays[tensor.name].shape[axis]
            case Reduce(reduction, indices, body):
                terms = [self.value(body, inner) for inner in self._points(indices, point)]
                return self._reduce(reduction, indices, terms, point)
        raise NotImplementedError(expression)

    def _reduce(self, reduction, indices, terms, point):
        if not terms and reduction in ("max", "min", "argmax", "argmin"):
            if any(map(self._needs, indices)):
                return {"max": -math.inf, "min": math.inf}.get(reduction, -1)
            raise Refusal(f"{reduction} of nothing")
        result = REDUCTIONS[reduction](terms)
        if reduction in ("argmax", "argmin"):
            (index,) = indices
            return self._range(index, point)[result]
        return result

    def _entry(self, axes, point):
        """The entry that the subscripts address, or else the first `pad` whose padding they are in."""
        entry, padding = [], None
        for subscript, length in axes:
            if _is_ellipsis(subscript):
                entry += point[subscript]
                continue
            position = self._position(subscript, length, point)
            if position in range(length):
                entry.append(position)
            elif not isinstance(subscript, Boundary) or (
                subscript.margins and position not in self._padded(subscript, length)
            ):
                raise Refusal(f"position {position} is outside an axis of length {length}")
            else:
                padding = padding or subscript
        return padding or tuple(entry)

    def _position(self, subscript, length, point):
        match subscript:
            case Group(indices):
                position = 0
                for index in indices:
                    position = position * len(self.ranges[index]) + self.ranges[index].index(point[index])
                return position
            case Boundary("mod", inner):
                return self.value(inner, point) % length
            case Boundary("clamp", inner):
                return min(max(self.value(inner, point), 0), length - 1)
            case Boundary("reflect", inner):
                position = self.value(inner, point)
                while length > 1 and position not in range(length):
                    position = -position if position < 0 else 2 * (length - 1) - position
                return position if length > 1 else 0
            case Boundary("pad", inner):
                return self.value(inner, point)
        position = self.value(subscript, point)
        if position < 0 and not subscript.free and not self._tells_nothing(subscript):
            return position + length
        return position

    # Targets

    def run(self):
        statement = self.statement
        if self.is_update:
            axes = list(self._pair_with_axes(statement.target, self.subscripts))
        else:
            axes = [self._new_axis(axis) for axis in statement.axes]

        terms, last_point, dropped = {}, {}, []
        for point in self._points(self.kept, {}):
            entry = self._entry(axes, point)
            own = [self.value(self.body, inner) for inner in self._points(self.reduced, point)]
            if isinstance(entry, Boundary):
                dropped += own
            else:
                terms.setdefault(entry, []).extend(own)
                last_point[entry] = point

        values = {}
        for entry, own in terms.items():
            # A lone boolean is copied as it is: only a sum that has something to add makes it a number.
            is_copy = statement.reduction == "sum" and not self.reduced and not self._is_scatter()
            values[entry] = (
                own[0] if is_copy else self._reduce(statement.reduction, self.reduced, own, last_point[entry])
            )
            if self.finaliser:
                self.arrays["_"] = np.asarray(values[entry])
                values[entry] = self.value(self.finaliser, last_point[entry])
        return self._updated(values, dropped) if self.is_update else self._made(axes, values)

    def _is_scatter(self):
        alone = {
            index
            for subscript in self.subscripts
            if isinstance(subscript, Group) or self._is_one_to_one(subscript)
            for index in subscript.free
        }
        return not alone.issuperset(self.kept)

    def _is_one_to_one(self, subscript):
        folds = isinstance(subscript, Boundary) and subscript.kind != "pad"
        return (
            len(subscript.free) == 1
            and not folds
            and not self._tells_nothing(getattr(subscript, "position", subscript))
        )

    def _new_axis(self, axis):
        subscript = axis.subscript
        if _is_ellipsis(subscript):
            return subscript, self.ellipsis_shape
        if axis.from_first:
            subscript = Group((subscript,))
        if axis.length is not None:
            return subscript, self.value(axis.length, {})
        if isinstance(subscript, Group):
            return subscript, math.prod(len(self.ranges[index]) for index in subscript.indices)
        if self._tells_nothing(subscript):
            raise Refusal("a scattered axis must state its length")
        if not all(self.ranges[index] for index in subscript.free):
            return subscript, 0
        return subscript, 1 + max(self.value(subscript, end) for end in corners(subscript.free, self.ranges))

    def _made(self, axes, values):
        shape = [n for _, length in axes for n in (length if isinstance(length, tuple) else (length,))]
        dtype = np.array(list(values.values())).dtype
        rest = unaddressed(self.statement.reduction, dtype) if self._is_scatter() else 0
        result = np.full(shape, rest, dtype)
        for entry, value in values.items():
            result[entry] = value
        return result

    def _updated(self, values, dropped):
        old = self.arrays[self.statement.target]
        combine = {
            "=": lambda _, new: new,
            "+=": lambda before, new: before + new,
            "-=": lambda before, new: before - new,
            "*=": lambda before, new: before * new,
            "^=": lambda before, new: REDUCTIONS[self.statement.reduction]([before, new]),
        }[self.statement.operator]
        values = {entry: combine(old[entry].item(), value) for entry, value in values.items()}
        # What falls on padding is not written, but its type still promotes the array.
        result = old.astype(np.result_type(old, np.array([False, *values.values(), *dropped])))
        for entry, value in values.items():
            result[entry] = value
        return result

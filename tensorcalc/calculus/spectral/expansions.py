"""Replaces a sum between two vectors by its series, and gives the gradient of a sum over the values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tensorcalc.calculus.spectral.differences import Weight
from tensorcalc.calculus.spectral.series import Series
from tensorcalc.calculus.spectral.terms import (
    Irregular,
    Place,
    Spectra,
    Spectrum,
    Term,
    TermReader,
    VectorEntry,
)
from tensorcalc.language import build
from tensorcalc.language.blocks import Block
from tensorcalc.language.expressions import (
    Constant,
    Expression,
    Index,
    Load,
    Reduce,
    Tensor,
    free_indices,
)
from tensorcalc.language.positions import tidy, unwrapped
from tensorcalc.language.rewriting import fresh_indices, rewrite, substitute
from tensorcalc.language.shapes import axis_indices, lines_up
from tensorcalc.language.statements import Define, Scatter
from tensorcalc.language.traversal import walk


def _terms_of(statement: Define | Scatter, spectra: Spectra) -> tuple[Index, list[Term]] | None:
    """The index that counts the values, and the terms, if it sums a function of them between vectors."""
    body, counting = statement.body, spectra.counting_indices(statement) if spectra.factors else []
    if len(counting) != 1 or not (
        isinstance(body, Reduce) and body.reduction == "sum" and counting[0] in body.indices
    ):
        return None
    try:
        terms = TermReader(spectra, counting[0], [*statement.indices, *body.indices]).terms(body.body)
        _check_alone(spectra, terms, statement)
        is_regular = any(list(map(_ket_and_bra, terms))) and set(statement.indices).isdisjoint(body.indices)
    except Irregular:
        return None
    return (counting[0], terms) if is_regular else None


def _is_summed_in_parts(spectrum: Spectrum, spectra: Spectra) -> bool:
    """Whether the routine has sums between its vectors that take different sets of the values."""
    if spectrum not in spectra.sets:
        sets = spectra.sets[spectrum] = set()
        for index, terms in filter(None, [_terms_of(each, spectra) for each in spectra.written]):
            same = {index: Index("k", index.extent)}
            for term, place in [
                (t, p) for t in terms for p in t.places if t.vectors and p.spectrum is spectrum
            ]:
                steps = [n for n in walk(*term.weights) if index in n.free and n.dtype.kind in "biu"]
                sets.add(frozenset([substitute(each, same) for each in (place.position, *steps)]))
    return len(spectra.sets[spectrum]) > 1


def expanded_sum(block: Block, statement: Define | Scatter, spectra: Spectra) -> Expression | None:
    """Another formula for the body, if that sums a function of the values between two vectors."""
    body, found = statement.body, _terms_of(statement, spectra)
    if not (found and isinstance(body, Reduce)):
        return None
    (index, terms), taken = found, [*statement.indices, *body.indices]
    outer, parts = Term(tuple([each for each in body.indices if each is not index])), []
    for term in [outer * each for each in terms]:
        if pair := _ket_and_bra(term):
            parts.append(_sandwich(block, spectra, index, term, pair, taken))
        else:
            parts.append(
                build.reduce("sum", [index, *term.summed], build.multiply(*term.weights, *term.others))
            )
    return build.cast(build.add(*parts), body.dtype)


def _ket_and_bra(term: Term) -> tuple[VectorEntry, VectorEntry] | None:
    if not term.vectors:
        return None
    is_complex = any([place.spectrum.tensors["A"].dtype.kind == "c" for place in term.places])
    if len(term.vectors) != 2 or (
        is_complex and term.vectors[0].is_conjugate == term.vectors[1].is_conjugate
    ):
        raise Irregular
    ket, bra = sorted(term.vectors, key=lambda each: each.is_conjugate)
    return ket, bra


def _check_alone(spectra: Spectra, terms: Sequence[Term], statement: Define | Scatter) -> None:
    """A second index that counts vectors would be left to the rule that divides by gaps."""
    for other in [each for term in terms for each in term.others]:
        if spectra.counting_indices(Define(statement.target, (), other)):
            raise Irregular


def _weight(
    place: Place, factors: Sequence[Expression], indices: Sequence[Index], summed: Sequence[Index]
) -> Weight:
    values = place.spectrum.tensors["S"]
    value = Load(Tensor("#value", (), values.dtype))
    formula = build.multiply(build.constant(1, values.dtype), *factors)
    own = {Load(values, (*place.batch, place.position)): value} if indices else {}
    return Weight(rewrite(formula, own.get), value, place.position, indices, summed)  # type: ignore[arg-type]


def _sandwich(
    block: Block,
    spectra: Spectra,
    index: Index,
    term: Term,
    pair: tuple[VectorEntry, VectorEntry],
    taken: Sequence[Index],
) -> Expression:
    (place,) = term.places
    shared = free_indices([*[each.row for each in pair], *term.others, *place.batch])
    used = [each for each in free_indices([*term.weights, place.position]) if each is not index]
    private = [each for each in used if each in term.summed and each not in (*shared, *place.position.free)]
    outer = [each for each in free_indices([*place.batch, *used]) if each not in private]
    weight = _weight(place, term.weights, [index], private)
    series = Series(
        block,
        place.spectrum,
        place.batch,
        outer,
        [weight],
        pair,
        [*taken, *term.summed, *outer],
        _is_summed_in_parts(place.spectrum, spectra),
    )
    summed = [each for each in term.summed if each not in private]
    products = [*series.constant(), *series.linear(is_last=False), *series.quadratic()]
    return build.add(
        *[build.reduce("sum", [*summed, *own], build.multiply(*f, *term.others)) for own, f in products]
    )


def gradient_of_values(block: Block, values: Tensor, cotangent: Tensor, spectra: Spectra) -> Tensor | None:
    """The matrix's gradient, if the cotangent of each value is one function of that value."""
    spectrum, name, _ = spectra.factors.get(values, (None, "", 0))
    if not spectrum or name != "S":
        return None
    spectra.learn(block.statements)
    *batch, row, column = entry = axis_indices(spectrum.tensors["A"].shape)
    try:
        weights = list(_weights_in(cotangent, spectrum, batch, spectra, list(entry)))
    except Irregular:
        return None
    pair = VectorEntry("U", row, False), VectorEntry("V" if spectrum.is_singular else "U", column, True)
    series = Series(block, spectrum, tuple(batch), batch, weights, pair, entry)
    # A printed gradient is a sum between two vectors, and is found as such when it is derived again.
    is_printed = not all([isinstance(length, Constant) for length in values.shape])
    products = series.as_written() if is_printed else [*series.constant(), *series.linear(is_last=True)]
    total = build.add(*[build.reduce("sum", own, build.multiply(*factors)) for own, factors in products])
    return block.define("dA", entry, build.call("warn_if", series.ties(), total))


def _weights_in(
    cotangent: Tensor, spectrum: Spectrum, batch: Sequence[Index], spectra: Spectra, taken: list[Index]
) -> Iterator[Weight]:
    source = spectra.formulas.get(cotangent)
    if (
        source is None
        or getattr(source, "combine", "sum") != "sum"
        or not lines_up(cotangent, source.subscripts)
    ):
        raise Irregular
    *written_batch, position = source.subscripts
    counting = [each for each in source.indices if each not in written_batch]
    is_whole = [getattr(each, "extent", None) for each in written_batch] == [each.extent for each in batch]
    if (
        len(counting) > 1
        or len(set(written_batch)) < len(batch)
        or not is_whole
        or unwrapped(position) is not position
    ):
        raise Irregular
    counting = list(fresh_indices(old := counting, taken))
    renaming = dict(zip([*written_batch, *old], [*batch, *counting], strict=True))
    body, position = (substitute(each, renaming) for each in (source.body, position))  # type: ignore[arg-type]
    place = Place(spectrum, tuple(batch), tidy(position))
    if isinstance(source, Scatter) and source.base:
        yield from _weights_in(source.base, spectrum, batch, spectra, taken)
    if not counting:
        yield _weight(place, [body], [], [])
        return
    for part in body.arguments if build.is_call(body, "add") else [body]:
        earlier = isinstance(part, Load) and isinstance(spectra.formulas.get(part.tensor), Scatter)
        if (
            isinstance(part, Load)
            and earlier
            and part.subscripts == (*batch, position)
            and part.tensor.shape == cotangent.shape
        ):
            yield from _weights_in(part.tensor, spectrum, batch, spectra, taken)
            continue
        for term in TermReader(spectra, counting[0], [*taken, *counting]).terms(part):
            if term.vectors or not term.places <= {place}:
                raise Irregular
            yield _weight(place, [*term.weights, *term.others], counting, term.summed)

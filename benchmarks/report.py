"""A suite's results as Markdown tables, which read well in a terminal and paste into the docs."""

from collections.abc import Mapping, Sequence

from benchmarks.cases import OURS, Figure
from benchmarks.results import Mean, Outcome, SuiteResults

Row = Mapping[str, str]


def report(results: SuiteResults) -> str:
    names = list(dict.fromkeys(name for outcome in results.outcomes for name in outcome.rounds))
    tables = (
        [_race_row(outcome, names) for outcome in results.outcomes],
        [_mean_row(mean) for mean in results.means()],
        [_figure_row(figure) for figure in results.figures],
    )
    return "\n\n".join(_table(rows) for rows in tables if rows)


def _race_row(outcome: Outcome, names: Sequence[str]) -> Row:
    row = {"case": outcome.race.name}
    row |= {name: _duration(outcome.seconds[name]) if name in outcome.rounds else "" for name in names}
    if outcome.ratio is not None:
        row["best peer / ours"] = _ratio(outcome.ratio)
        row |= {heading: _at_least(outcome.ratio, target) for heading, target in outcome.race.targets.items()}
    if outcome.has_shortcut and outcome.exact_ratio is not None:
        row["best exact peer / ours"] = _ratio(outcome.exact_ratio)
    if OURS in outcome.over_yardstick:
        row["ours / yardstick"] = f"{outcome.over_yardstick[OURS]:.2f}"
    return row


def _mean_row(mean: Mean) -> Row:
    row = {"geometric mean": mean.group.name, "cases": str(mean.races)}
    if mean.ratio is not None:
        row["best peer / ours"] = _ratio(mean.ratio)
        row["target"] = _at_least(mean.ratio, mean.group.target)
        row["losses"] = str(mean.losses)
    if mean.exact_ratio is not None:
        row["best exact peer / ours"] = _ratio(mean.exact_ratio)
    row |= {f"{name} / yardstick": f"{ratio:.2f}" for name, ratio in mean.over_yardstick.items()}
    if OURS in mean.over_yardstick:
        row["limit"] = _at_most(mean.over_yardstick[OURS], mean.group.yardstick_limit, "")
    return row


def _figure_row(figure: Figure) -> Row:
    unit = figure.unit if figure.unit in ("×", "") else f" {figure.unit}"
    return {
        "figure": figure.name,
        "measured": _duration(figure.value) if figure.unit == "s" else f"{_rounded(figure.value)}{unit}",
        "limit": _at_most(figure.value, figure.limit, unit),
    }


def _ratio(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio >= 0.1 else f"{ratio:.2g}×"


def _at_least(ratio: float, target: float | None) -> str:
    return "" if target is None else f"{target:.3g}× {'met' if ratio >= target else 'missed'}"


def _at_most(value: float, limit: float | None, unit: str) -> str:
    if limit is None:
        return ""
    shown = _duration(limit) if unit == " s" else f"{limit:g}{unit}"
    return f"{shown} {'met' if value <= limit else 'missed'}"


def _duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3)):
        if abs(seconds) >= scale:
            return f"{_rounded(seconds / scale)} {unit}"
    return f"{_rounded(seconds * 1e6)} µs"


def _rounded(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(rows: Sequence[Row]) -> str:
    offered = dict.fromkeys(heading for row in rows for heading in row)
    headings = [heading for heading in offered if any(row.get(heading) for row in rows)]
    cells = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells)

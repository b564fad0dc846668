"""A chart of every race's ratio, on a logarithmic axis so that a loss looks as large as a win."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.results import SuiteResults


def write_chart(path: Path, results: Mapping[str, SuiteResults], title: str) -> None:
    bars = [
        (f"{suite}: {outcome.race.name}", outcome)
        for suite, found in results.items()
        for outcome in found.outcomes
        if outcome.ratio is not None
    ]
    figure = Figure(figsize=(9, 1.5 + 0.35 * len(bars)), layout="constrained")
    axes = figure.subplots()
    extent = [0.5, 2.0]
    for row, (_, outcome) in enumerate(bars):
        targets = list(outcome.race.targets.values())
        axes.barh(row, outcome.ratio - 1, left=1, color="tab:blue" if outcome.ratio >= 1 else "tab:orange")
        axes.plot(targets, [row] * len(targets), "k|", markersize=14)
        label = f"{outcome.ratio:.2f}× {outcome.best_peer}"
        axes.text(1.02, row, label, transform=axes.get_yaxis_transform(), verticalalignment="center")
        extent += [outcome.ratio, *targets]
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(min(extent) / 1.1, max(extent) * 1.1)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("best peer's time over tensorcalc's (black marks: targets)")
    axes.set_yticks(range(len(bars)), [label for label, _ in bars])
    axes.invert_yaxis()
    figure.suptitle(title)
    figure.savefig(path, dpi=150)

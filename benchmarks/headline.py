"""The README's chart, from the tables of docs/performance.md: `python -m benchmarks.headline`."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

DOCS = Path(__file__).parents[1] / "docs"
Bars = list[tuple[str, float]]


def section(page: str, heading: str) -> str:
    return page.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def first_table(text: str) -> list[list[str]]:
    """The cells of each row below the header, without links and backticks."""
    table = re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE)[0]
    plain = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", table).replace("`", "")
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in plain.splitlines()[2:]]


def fresh_formulas(page: str) -> Bars:
    """The range of the suites' geometric means, and the worst case of any suite."""
    rows = first_table(section(page, "Fresh formulas"))
    values, gradients, lowest = ([float(row[column]) for row in rows] for column in (1, 2, 4))
    return [
        ("values, mean of the best suite", max(values)),
        ("values, mean of the worst suite", min(values)),
        ("with gradients, mean of the best suite", max(gradients)),
        ("with gradients, mean of the worst suite", min(gradients)),
        ("the worst single case", min(lowest)),
    ]


def warm_jobs(page: str) -> Bars:
    frameworks = first_table(section(page, "Inside PyTorch and JAX"))
    gpt2 = next(number for number, row in enumerate(frameworks) if row[0].startswith("distilgpt2"))
    # This ratio is in the prose, and in no table.
    hotrg = re.findall(r"`hotrg .*?a ratio of (\d+(?:\.\d+)?)", section(page, "Whole jobs"), re.DOTALL)[0]
    return [
        ("distilgpt2, against transformers", float(frameworks[gpt2][3])),
        ("the same with all gradients", float(frameworks[gpt2 + 1][3])),
        ("HOTRG with its gradient, against PyTorch", float(hotrg)),
    ]


def cold_jobs(page: str) -> Bars:
    """Each job with an empty cache, without the sizes in its name."""
    return [
        (re.split(r":|, \d", row[0])[0], float(row[2])) for row in first_table(section(page, "Whole jobs"))
    ]


def figures() -> dict[str, Bars]:
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    return {
        "Formulas that were not tuned on, once compiled": fresh_formulas(page),
        "Whole jobs, once compiled": warm_jobs(page),
        "Short jobs, with planning and compiling": cold_jobs(page),
    }


def draw(axes: Axes, title: str, bars: Bars) -> None:
    for row, (_, ratio) in enumerate(bars):
        axes.barh(row, ratio - 1, left=1, height=0.65, color="tab:blue" if ratio >= 1 else "tab:orange")
        offset, side = (4, "left") if ratio >= 1 else (-4, "right")
        number = axes.annotate(
            f"{ratio:g}×", (ratio, row), (offset, 0), textcoords="offset points", ha=side, va="center"
        )
        number.set_gid(f"ratio-{axes.get_subplotspec().num1}-{row}")  # a test reads these back
    axes.axvline(1, color="0.3", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [label for label, _ in bars])
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
    axes.spines[["top", "right", "left"]].set_visible(False)


def chart(groups: dict[str, Bars]) -> Figure:
    counts = [len(bars) for bars in groups.values()]
    figure = Figure(figsize=(9, 1.4 + 0.21 * sum(counts)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, height_ratios=counts)
    for axes, (title, bars) in zip(panels, groups.items(), strict=True):
        draw(axes, title, bars)
    ratios = [ratio for bars in groups.values() for _, ratio in bars]
    # The axis is logarithmic, so that a loss looks as large as a win.
    axes.set_xscale("log")
    axes.set_xticks([0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10])
    axes.set_xlim(min(ratios) / 2.2, max(ratios) * 1.9)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("our speed over the fastest peer's")
    return figure


def main() -> None:
    figure = chart(figures())
    # The same figures then give the same file.
    with rc_context({"svg.hashsalt": "tensorcalc", "svg.fonttype": "none"}):
        figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

#!/usr/bin/env python
"""Draws the plot of accuracy against time in docs/performance.md, from the table below it: ``tools/speed/plot.py``."""

from itertools import takewhile
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

DOCS = Path(__file__).parents[2] / "docs"
HEADER = "| In PyTorch |"
CLASSES = ("Caries", "Cavity", "Tooth")  # the table's last columns
TICKS = (0.1, 0.2, 0.5, 1, 2)


def table() -> list[list[str]]:
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").partition(HEADER)[2].splitlines()[2:]
    return [[cell.strip(" *").replace("`", "") for cell in line.split("|")[1:-1]] for line in takewhile(bool, lines)]


def main() -> None:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for place, (axes, title) in enumerate(zip(figure.subplots(1, len(CLASSES)), CLASSES, strict=True), -len(CLASSES)):
        for number, row in enumerate(table()):
            name, seconds, colour = row[0], float(row[1]), f"C{number}"
            if row[place]:
                axes.plot(seconds, float(row[place]), "o", color=colour, markersize=9, label=name)
            else:
                axes.axvline(seconds, color=colour, linestyle="--", label=f"{name} (time only)")
        axes.set(title=title, xscale="log", xlabel="Seconds a photo", ylabel="Box AP")
        axes.set_xticks(TICKS, map(str, TICKS))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(0.08, 0.15)
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(DOCS / "images" / "accuracy-time.png", dpi=90)


if __name__ == "__main__":
    main()

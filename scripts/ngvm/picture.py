# SPDX-License-Identifier: GPL-2.0
"""The counted instructions as a picture, which is the README's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ngpoll.report.charts import STYLE, colour_of
from ngpoll.results import Contender


def draw(counts: dict[Contender, float], method: str, path: Path) -> None:
    with matplotlib.rc_context(STYLE):
        figure = Figure((8.5, 1.5 + 0.32 * len(counts)), layout="constrained")
        title = "CPU instructions per I/O, counted in an emulator (lower is better)"
        figure.suptitle(title, x=0.01, ha="left", weight="bold")
        axes = figure.subplots()
        names, colours = [each.title for each in counts], list(map(colour_of, counts))
        bars = axes.barh(names, list(counts.values()), 0.7, color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        figure.supxlabel(method, x=0.01, ha="left", size="small", color="#555555")
        figure.savefig(path, dpi=110, metadata={"Software": None})

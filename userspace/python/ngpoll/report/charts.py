# SPDX-License-Identifier: GPL-2.0
"""The charts. The colour tells the driver, and the marker and the line tell the interface."""

import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import matplotlib
import numpy
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from ..results import Contender
from ..values import printable
from .summary import Case, Row
from .tables import AXES, figure_text

# Okabe and Ito's, which readers with any common colour blindness can tell apart.
COLOURS = {"nvme": "#E69F00", "ngpoll": "#0072B2", "vfio-pci": "#000000", "spdk": "#CC79A7"}
STROKES = {
    "libaio": ("v", ":"),
    "uring": ("s", "--"),
    "uring_cmd": ("o", "-"),
    "dedicated": ("^", "-."),
    "batch": ("D", (0, (6, 1))),
    "fio": ("x", (0, (1, 3))),
    "t/io_uring": ("+", (0, (3, 3))),
    "bdevperf": ("s", "--"),
    "spdk_fio": ("x", ":"),
}
# An axis's label, and what its metric is divided by.
QUANTITIES = {
    "iops": ("IOPS (higher is better)", 1),
    "cpu_ns": ("CPU time per I/O, ns (lower is better)", 1),
    "latency_ns": ("Mean latency, µs (lower is better)", 1000),
}
STYLE = {
    "text.parse_math": False,
    "svg.hashsalt": "ngpoll",
    "svg.fonttype": "path",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#dddddd",
}
WIDTH, HEIGHT, BAR_HEIGHT = 10, 4.6, 0.34


def colour_of(contender: Contender) -> str:
    return COLOURS.get(contender.engine) or COLOURS.get(contender.driver, "#777777")


def _stroke(contender: Contender) -> dict[str, Any]:
    marker, line = STROKES.get(contender.tool) or STROKES.get(contender.engine, ("*", "-"))
    return {"color": colour_of(contender), "marker": marker, "linestyle": line}


def _values(rows: list[Row], metric: str) -> tuple[list[float], list[list[float]]]:
    """The means, and how far the lowest and the highest repeat lie from each."""
    _, divisor = QUANTITIES.get(metric, ("", 1000))
    means = [(row.mean(metric) or 0) / divisor for row in rows]
    return means, [
        [abs(end(row.repeats[metric]) / divisor - m) for row, m in zip(rows, means, strict=True)]
        for end in (min, max)
    ]


def _series(case: Case, metric: str) -> Iterator[tuple[Contender, list[Row]]]:
    for contender, series in case.by_contender.items():
        if rows := [row for row in series if metric in row.repeats]:
            yield contender, rows


def _legend(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, handlelength=3.5)


def _name_bars(axes: Axes, case: Case, rows: list[Row]) -> None:
    names = [row.contender.title + f" ({case.x(row)})" * bool(case.plan.x) for row in rows]
    axes.set_yticks(range(len(rows)), list(map(printable, names)))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="x")
    assert isinstance(axes.figure, Figure)
    axes.figure.set_figheight(1.3 + BAR_HEIGHT * len(rows))


def _label_bars(axes: Axes, heading: str, labels: list[str]) -> None:
    """In a column of their own, so that none seems to belong to the end of a whisker."""
    column = axes.secondary_yaxis("right")
    column.set_yticks(range(len(labels)), labels)
    column.tick_params(length=0, pad=6)
    column.spines["right"].set_visible(False)
    axes.annotate(
        heading, (1, 1), (6, 2), xycoords="axes fraction", textcoords="offset points", weight="bold"
    )


def _bars(metric: str, axes: Axes, case: Case) -> None:
    rows = [row for _, rows in _series(case, metric) for row in rows]
    means, errors = _values(rows, metric)
    colours = [colour_of(row.contender) for row in rows]
    axes.barh(range(len(rows)), means, 0.7, xerr=errors, color=colours, ecolor="#888888")
    _label_bars(axes, "Mean", list(map(figure_text, means)))
    _name_bars(axes, case, rows)
    axes.set_xlabel(QUANTITIES[metric][0])
    axes.xaxis.set_major_formatter(
        EngFormatter(sep="") if metric == "iops" else StrMethodFormatter("{x:,g}")
    )


def _lines(metric: str, axes: Axes, case: Case) -> None:
    ideal_label = "Linear from the first point"
    for contender, rows in _series(case, metric):
        xs, (means, errors) = list(map(case.x, rows)), _values(rows, metric)
        axes.errorbar(xs, means, errors, elinewidth=0.8, color=colour_of(contender), fmt="none")
        axes.plot(xs, means, label=printable(contender.title), **_stroke(contender))
        if case.plan.x == "cores" and metric == "iops":
            ideal = [means[0] * x / xs[0] for x in xs]
            axes.plot(xs, ideal, color="#aaaaaa", linewidth=0.8, zorder=1, label=ideal_label)
            ideal_label = ""
    ticks = sorted(set(map(case.x, case.rows)))
    if 0 < ticks[0] * 8 <= ticks[-1] and case.plan.x not in ("drives", "cores"):
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_locator(NullLocator())
    ticks = ticks[:: len(ticks) // 17 + 1]
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.set(xlabel=AXES[case.plan.x or "depth"], ylabel=QUANTITIES[metric][0], ylim=(0, None))
    axes.yaxis.set_major_formatter(
        EngFormatter(sep="") if metric == "iops" else StrMethodFormatter("{x:,g}")
    )
    axes.grid()
    _legend(axes)


def _by_contender(metric: str, axes: Axes, case: Case) -> None:
    (_lines if len(set(map(case.x, case.rows))) > 1 else _bars)(metric, axes, case)


def _latency_by_iops(axes: Axes, case: Case) -> None:
    for contender, rows in _series(case, "latency_ns"):
        points = _values(rows, "iops")[0], _values(rows, "latency_ns")[0]
        axes.plot(*points, label=printable(contender.title), **_stroke(contender))
    axes.set(xlabel=QUANTITIES["iops"][0], ylabel=QUANTITIES["latency_ns"][0], yscale="log")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _plain_log_labels(axes.yaxis)
    axes.grid()
    _legend(axes)


def _plain_log_labels(axis: Any) -> None:
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    axis.set_minor_locator(NullLocator())


def _latency_parts(axes: Axes, case: Case) -> None:
    rows = [row for _, rows in _series(case, "completion_ns") for row in rows]
    first, second = _values(rows, "submission_ns")[0], _values(rows, "completion_ns")[0]
    axes.barh(range(len(rows)), first, 0.7, color="#444444", label="Submission")
    axes.barh(range(len(rows)), second, 0.7, first, color="#56B4E9", label="Completion")
    labels = [f"{figure_text(a)} + {figure_text(b)}" for a, b in zip(first, second, strict=True)]
    _label_bars(axes, "µs", labels)
    _name_bars(axes, case, rows)
    axes.set_xlabel(QUANTITIES["latency_ns"][0])
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False, ncols=2)


def _latency_histogram(axes: Axes, case: Case) -> None:
    rows = [row for row in case.rows if row.window_means]
    all_means = [ns / 1000 for row in rows for ns in row.window_means]
    low, high, bins = min(all_means) * 0.98, max(all_means) * 1.02, 60
    edges = [low * (high / low) ** (i / bins) for i in range(bins + 1)]
    # A ridge for each contender, since so many histograms cannot share one baseline.
    for place, row in enumerate(rows):
        windows = row.window_means
        counts, _ = numpy.histogram(
            [ns / 1000 for ns in windows], edges, weights=list(windows.values())
        )
        tops = place + 0.4 - 0.8 * counts / counts.max()
        axes.stairs(tops, edges, baseline=place + 0.4, fill=True, color=colour_of(row.contender))
    _name_bars(axes, case, rows)
    axes.set(
        xlabel="Mean latency of each 15 ms, µs; the height is how often it occurred", xscale="log"
    )
    axes.set_xlim(low, high)
    _plain_log_labels(axes.xaxis)
    if high < 4 * low:
        axes.xaxis.set_major_locator(MaxNLocator(8))


def _has(metric: str) -> Callable[[Row], object]:
    return lambda row: row.mean(metric)


# A chart's title, what a row needs to be in it, and how it is drawn.
CHARTS: dict[str, tuple[str, Callable[[Row], object], Callable[[Axes, Case], None]]] = {
    "iops": ("IOPS", _has("iops"), partial(_by_contender, "iops")),
    "cpu": ("CPU time per I/O", _has("cpu_ns"), partial(_by_contender, "cpu_ns")),
    "latency": ("Mean latency", _has("latency_ns"), partial(_by_contender, "latency_ns")),
    "latency-by-iops": ("Latency against IOPS", _has("latency_ns"), _latency_by_iops),
    "latency-parts": ("The parts of the latency", _has("completion_ns"), _latency_parts),
    "latency-histogram": ("Histogram of latency", lambda row: row.window_means, _latency_histogram),
}


def draw(case: Case, remark: str) -> Iterator[tuple[str, bytes]]:
    """Yield the title and the SVG of each chart that the case has figures for."""
    for name, needed, paint in (CHARTS[chart] for chart in case.plan.charts):
        if not any(map(needed, case.rows)):
            continue
        title = printable(", ".join(filter(None, (name, case.label.lower()))) + remark)
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure((WIDTH, HEIGHT), layout="constrained")
            figure.suptitle(title, x=0.01, ha="left", weight="bold")
            paint(figure.subplots(), case)
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        yield title, svg.getvalue()

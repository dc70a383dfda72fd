"""The manual's plots. They have no background, and suit both light and dark pages."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Json = dict[str, Any]
Rows = dict[str, Json]

GREY = "#808890"
COLOURS = ["#2f81f7", "#d9822b", "#2da44e", "#bf60d0"]
TRACKERS = ["declared", "traced", "hashed", "shadow"]
BATCHES = [1, 4, 16, 64]


def draw_decode(axes: Axes, rows: Rows) -> str:
    for index, executor in enumerate(["auto", "resident", "inline"]):
        found = [(x, rows.get(f"decode.{executor}.{batch}")) for x, batch in enumerate(BATCHES)]
        axes.bar(
            [x + (index - 1) * 0.25 for x, row in found if row],
            [100 * (row["ratio"] - 1) for _, row in found if row],
            yerr=[100 * row["ratio"] * (row["spread"] or 0) for _, row in found if row],
            width=0.23,
            color=COLOURS[index],
            ecolor=GREY,
            label=executor,
        )
    if first := rows.get("decode.auto.1"):
        limit = 100 * (first["goals"][0]["at_most"] - 1)
        axes.axhline(limit, color=GREY, linestyle="--", linewidth=1, label="goal for auto")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_xticks(range(len(BATCHES)), [f"batch {batch}" for batch in BATCHES])
    axes.set_ylabel("% added to a step")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return "Decoding with a commit at every token"


def draw_delta(axes: Axes, rows: Rows) -> str:
    bars = [
        (tracker, row["value"], colour)
        for tracker, colour in zip(TRACKERS, COLOURS, strict=True)
        if (row := rows.get(f"delta.{tracker}"))
    ]
    if row := rows.get("delta.declared"):
        bars.append(("copy and memcmp", row["baseline_value"], GREY))
    for label, microseconds, colour in reversed(bars):
        bar = axes.barh(label, microseconds, color=colour, log=True)
        axes.bar_label(bar, [f"{microseconds:,.0f} µs"], padding=4)
    axes.set_xlim(1, 8 * max((microseconds for _, microseconds, _ in bars), default=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("µs until sealed")
    return "One changed page of 256 MiB"


def draw_growth(axes: Axes, rows: Rows) -> str:
    for tracker, colour in zip(TRACKERS, COLOURS, strict=True):
        found = {
            64 * growth: row
            for growth in (10, 100)
            if (row := rows.get(f"growth.{tracker}.{growth}"))
        }
        if found:
            # Each size has its own baseline, so the line follows the ratios.
            base = next(iter(found.values()))["baseline_value"]
            times = [base, *(base * row["ratio"] for row in found.values())]
            axes.loglog([64, *found], times, "o-", color=colour, label=tracker)
    axes.set_xticks([64, 640, 6400], ["64 MiB", "640 MiB", "6,400 MiB"])
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_ylabel("µs until sealed")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return "One token's commit as the region grows"


def draw_all(report: Json, folder: Path) -> None:
    matplotlib.rc("svg", fonttype="none", hashsalt="concordia")
    matplotlib.rc("font", size=10, **{"sans-serif": ["DejaVu Sans"]})
    matplotlib.rc("text", color=GREY)
    matplotlib.rc("xtick", color=GREY)
    matplotlib.rc("ytick", color=GREY)
    matplotlib.rc("axes", edgecolor=GREY, labelcolor=GREY)
    matplotlib.rc("axes.spines", top=False, right=False)
    matplotlib.rc("legend", frameon=False)

    rows = {row["name"]: row for row in report["rows"] if row["state"] == "measured"}
    device = report["device"]
    where = "softgpu: not a GPU's figures" if device["emulated"] else device["name"]
    for name, draw in {"decode": draw_decode, "delta": draw_delta, "growth": draw_growth}.items():
        figure = Figure(figsize=(7, 2.8), layout="constrained")
        axes = figure.add_subplot()
        axes.set_title(f"{draw(axes, rows)} ({where})", loc="left", fontsize=10)
        axes.minorticks_off()
        figure.savefig(
            folder / f"{name}.svg", transparent=True, metadata={"Date": None, "Creator": None}
        )

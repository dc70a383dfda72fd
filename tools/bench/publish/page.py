"""Writes a report of `ckptctl bench --json` into the manual. Usage: page.py REPORT PAGE

The table replaces what stands between the page's two marks. The plots, and a copy of the report,
go into the folder that has the page's name.
"""

import json
import sys
from pathlib import Path
from typing import Any

import plots

BEGIN, END = "<!-- The table is written by `make performance`. -->", "<!-- End of the table. -->"

Json = dict[str, Any]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if value >= 1 else f"{value:.3g}"


def with_unit(value: float | None, unit: str) -> str:
    return "" if value is None else f"{number(value)} {unit.replace('us', 'µs')}"


def goal_text(goal: Json, unit: str) -> str:
    sign, limit = ("≥", goal["at_least"]) if goal["at_most"] is None else ("≤", goal["at_most"])
    amount = with_unit(limit, unit) if goal["of"] == "value" else number(limit)
    where = f" on {goal['on']}" if goal["on"] else ""
    verdict = {True: "met", False: "**missed**", None: "not measured"}[goal["met"]]
    return f"{sign} {amount}{where}: {verdict}"


def cells(row: Json) -> list[str]:
    goals = "; ".join(goal_text(goal, row["unit"]) for goal in row["goals"])
    if row["state"] != "measured":
        return [row["label"], "not measured", "", "", "", goals, row["note"]]
    return [
        row["label"],
        with_unit(row["value"], row["unit"]),
        with_unit(row["baseline_value"], row["unit"]),
        "" if row["ratio"] is None else number(row["ratio"]),
        "" if row["spread"] is None else f"{row['spread']:.1%}",
        goals,
        (row["note"] or "").replace(" us ", " µs "),
    ]


def machine_text(report: Json) -> str:
    device, cpu = report["device"], report["cpu"]
    host = f"{cpu['cores']} cores of {cpu['name']}"
    if device["emulated"]:
        return f"On softgpu, on {host}. **These are not a GPU's figures.**"
    return f"On {device['name']}, with driver {device['driver']} and {host}."


def table(report: Json) -> str:
    lines = [
        machine_text(report),
        "",
        "| | Measured | Baseline | Ratio | Spread | Goal | Note |",
        "|---|--:|--:|--:|--:|---|---|",
    ]
    last_heading = ""
    for row in report["rows"]:
        against = f", against {row['baseline']}" if row["baseline"] else ""
        heading = f"| **{row['title']}**{against} | | | | | | |"
        if heading != last_heading:
            lines.append(last_heading := heading)
        lines.append(f"| {' | '.join(cells(row))} |".replace("  ", " "))
    return "\n".join(lines)


def publish(source: Path, page: Path) -> None:
    text = source.read_text(encoding="utf-8")
    report = json.loads(text)
    if report["quick"] or not report["device"]:
        sys.exit(f"{source} is from a quick run, or from one with no device")
    before, begin, rest = page.read_text(encoding="utf-8").partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        sys.exit(f"{page} lacks the marks around its table")
    folder = page.with_suffix("")
    folder.mkdir(exist_ok=True)
    plots.draw_all(report, folder)
    (folder / "bench.json").write_text(text, encoding="utf-8")
    page.write_text(f"{before}{begin}\n\n{table(report)}\n\n{end}{after}", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    publish(Path(sys.argv[1]), Path(sys.argv[2]))

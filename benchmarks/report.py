"""Prints the results of compare.py as Markdown tables, and draws them as a chart."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from catalog import GROUPS

# Each runtime's title, colour and marker.
STYLES = {
    "tensorlet": ("tensorlet", "#222222", "|"),
    "tensorflow": ("TensorFlow", "#e69f00", "o"),
    "xla": ("XLA", "#d55e00", "^"),
    "onnxruntime": ("ONNX Runtime", "#0072b2", "s"),
    "litert": ("LiteRT", "#009e73", "D"),
    "openvino": ("OpenVINO", "#cc79a7", "v"),
}

Row = dict[str, dict[str, Any]]  # one model's figures, by runtime


def slowdowns(row: Row) -> dict[str, float]:
    """Each working peer's time as a multiple of tensorlet's."""
    seconds = {name: figures["seconds"] for name, figures in row.items() if "seconds" in figures}
    ours = seconds.pop("tensorlet", None)
    return {name: theirs / ours for name, theirs in seconds.items()} if ours else {}


def describe_lead(row: Row) -> str:
    """How many times as fast as the best peer tensorlet is."""
    if error := row.get("tensorlet", {}).get("error"):
        return error
    ratios = slowdowns(row).values()
    return f"{rounded(min(ratios))}x" if ratios else ""


def rounded(number: float) -> str:
    """To three significant digits, without an exponent."""
    return f"{float(f'{number:.3g}'):,.10g}"


def table(corner: str, rows: dict[str, Row], cell: Callable[[dict[str, float]], str]) -> str:
    runtimes = list(next(iter(rows.values())))
    lines = [
        [corner, *(STYLES[name][0] for name in runtimes), "Best peer / tensorlet"],
        ["---", *["--:"] * (len(runtimes) + 1)],
    ]
    for model, row in rows.items():
        cells = [cell(row[name]) if "seconds" in row[name] else "-" for name in runtimes]
        lines.append([model, *cells, describe_lead(row)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def grouped(rows: dict[str, Row]) -> dict[str, dict[str, Row]]:
    groups = {
        title: {name: rows[name] for name in names if name in rows}
        for title, names in GROUPS.items()
    }
    return {title: group for title, group in groups.items() if group}


def means(rows: dict[str, Row]) -> str:
    ratios = [slowdowns(row) for row in rows.values()]
    if not all("tensorflow" in ratio for ratio in ratios):
        return ""
    best = geometric_mean(min(ratio.values()) for ratio in ratios)
    tensorflow = geometric_mean(ratio["tensorflow"] for ratio in ratios)
    return f"Geometric mean: {rounded(best)}x the best peer, {rounded(tensorflow)}x TensorFlow."


def markdown(results: dict[str, Any]) -> str:
    def microseconds(figures: dict[str, float]) -> str:
        return rounded(figures["seconds"] * 1e6)

    def time_and_memory(figures: dict[str, float]) -> str:
        return f"{figures['seconds']:.2f} s, {figures['megabytes']:.0f} MB"

    machine = results["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    parts = [
        f"{machine['processor']}, {machine['cores']} cores; {versions}.",
        '"-": the model does not convert, does not run or gives a wrong answer there.',
    ]
    for title, rows in grouped(results["calls"]).items():
        parts += [table(f"{title}, µs a call", rows, microseconds), means(rows)]
    if results["start_up"]:
        parts.append(table("Start to first answer", results["start_up"], time_and_memory))
    return "\n\n".join(filter(None, parts))


def draw_group(panel: Any, title: str, rows: dict[str, Row]) -> None:
    """A line for each model: a mark for each peer, and a bar from tensorlet to the best."""
    leads = []
    for height, row in enumerate(rows.values()):
        ratios = slowdowns(row)
        lead = min(ratios.values(), default=1)
        leads.append(f"{rounded(lead)}x" if ratios else "-")
        colour = "#d5dbe3" if lead >= 1 else "#f4c7c3"
        panel.barh(height, lead - 1, height=0.55, left=1, color=colour)
        for peer, ratio in ratios.items():
            label, colour, marker = STYLES[peer]
            panel.plot(ratio, height, marker, color=colour, markersize=5, label=label)
    panel.axvline(1, color=STYLES["tensorlet"][1], linewidth=1, zorder=1)
    panel.set_title(title, loc="left", fontweight="bold", fontsize=9)
    panel.set(xscale="log", ylim=(len(rows) - 0.5, -0.5), axisbelow=True, xmargin=0.03)
    panel.use_sticky_edges = False
    panel.grid(axis="x", color="#eeeeee")
    panel.set_yticks(range(len(rows)), rows)
    right = panel.secondary_yaxis("right")
    right.set_yticks(range(len(rows)), leads)
    for axes in (panel, right):
        axes.tick_params(which="both", length=0)
        axes.spines[:].set_visible(False)


def draw(results: dict[str, Any], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "tensorlet"})
    groups = grouped(results["calls"])
    heights = [len(rows) for rows in groups.values()]
    figure = plt.figure(figsize=(8, 1.8 + 0.24 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for panel, (title, rows) in zip(panels, groups.items(), strict=True):
        draw_group(panel, title, rows)

    axis = panels[-1].xaxis
    axis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}x")
    axis.set_minor_locator(plt.NullLocator())
    axis.set_label_text("Time of a call as a multiple of tensorlet's. Bars end at the best peer.")
    marks = {line.get_label(): line for panel in panels for line in panel.lines}
    legend = [marks[title] for title, _, _ in STYLES.values() if title in marks]
    figure.legend(handles=legend, loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file that compare.py wrote")
    parser.add_argument("--chart", type=Path, help="an SVG or PNG file to write")
    options = parser.parse_args()
    results = json.loads(options.results.read_text())
    print(markdown(results))
    if options.chart:
        draw(results, options.chart)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Draws docs/peers.svg from the first table of docs/performance.md. It needs matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plot

DOCS: Path = Path(__file__).resolve().parent.parent / "docs"


def main() -> None:
    rows = re.findall(r"^\| \[(.+)\]\(#.+\) \| (.+) \| ([\d.]+) \|$", (DOCS / "performance.md").read_text(), re.MULTILINE)
    labels = [f"{work} ({peer})" for work, peer, _ in rows]
    ratios = [float(ratio) for *_, ratio in rows]
    plot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "windrow", "font.size": 9})
    figure, axes = plot.subplots(figsize=(7, 3.8), layout="constrained")
    colours = ["#0072b2" if ratio >= 1 else "#d55e00" for ratio in ratios]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:g}×" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(0.25, 40), xlabel="Windrow's speed / the peer's speed, on two cores")
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "peers.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()

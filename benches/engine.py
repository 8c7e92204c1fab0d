#!/usr/bin/env python3
"""Measures the graph engine beside the GAP suite, in interleaved rounds, and prints the medians.

A graph NAME needs NAME.sg and NAME.wsg from GAP's converter, and the same weighted edges as a symmetric
NAME.mtx. Every figure is the median of warm runs, and searches start from the same vertex.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import geometric_mean, median

from compare import run

# Each kernel's program in the GAP suite, and the kind of file that the program reads.
GAP = {
    "bfs": "bfs -r {source} -f {name}.sg",
    "components": "cc -f {name}.sg",
    "pagerank": "pr_spmv -i 10 -t 0 -f {name}.sg",
    "sssp": "sssp -r {source} -d {delta} -f {name}.wsg",
    "triangles": "tc -f {name}.sg",
}
JOBS = {"2 PEs": "--pes 2", "TCP": "--pes 2 --fabric ofi", "16 PEs": "--pes 16"}


def measure(options: argparse.Namespace, graph: list[str], kernel: str) -> Iterator[tuple[str, float]]:
    name, source, delta = graph
    text = run(f"{options.gap}/{GAP[kernel]} -n 4".format(name=name, source=source, delta=delta).split())
    yield "GAP", median(map(float, re.findall(r"Trial Time: +(\S+)", text)[1:])) * 1e3
    # Matrix Market counts from 1.
    start = f"--source {int(source) + 1}" if "{source}" in GAP[kernel] else ""
    for job in options.jobs:
        words = f"{kernel} -f {name}.mtx {start} {JOBS[job]} --mode conveyor --repeat 3 --json"
        row = json.loads(run([options.windrow, *words.split()]))
        yield job, row["seconds"] * 1e3
        if job == "2 PEs":
            yield "Set-up", row["setup_seconds"] * 1e3
            yield "MB sent", row["sent_bytes"] / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("windrow", help="a release build")
    parser.add_argument("--gap", required=True, help="the folder of the GAP suite's programs")
    parser.add_argument("--graph", required=True, action="append", nargs=3, metavar=("NAME", "SOURCE", "DELTA"),
                        help="SOURCE counts from 0, and DELTA is for GAP's sssp")
    parser.add_argument("--kernels", nargs="+", choices=GAP, default=list(GAP)[:4])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS), help="the first is compared with GAP")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = defaultdict[str, defaultdict[str, list[float]]](lambda: defaultdict(list))
    for _ in range(options.rounds):
        for graph in options.graph:
            for kernel in options.kernels:
                for column, figure in measure(options, graph, kernel):
                    rows[f"{graph[0]} {kernel}"][column].append(figure)
    ratios = []
    for title, columns in rows.items():
        ratios.append(median(columns[options.jobs[0]]) / median(columns["GAP"]))
        cells = ", ".join(f"{column} {median(figures):.1f}" for column, figures in columns.items())
        print(f"{title}: {cells}; over GAP {ratios[-1]:.2f}")
    print(f"geometric mean over GAP: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures the graph kernels beside their peers, in interleaved rounds, and prints the medians."""

import argparse
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from compare import run

# Each kernel's program in bale, and its rows for each PE.
BALE = {
    "transpose": ("transpose_matrix", 200_000),
    "permute": ("permute_matrix", 200_000),
    "randperm": ("randperm", 1_000_000),
    "triangles": ("triangles", 100_000),
    "sssp": ("sssp", 100_000),
}
# Each kernel's options, and the same work in the GAP suite.
GAP = {"bfs": ("", "bfs"), "components": ("", "cc"), "pagerank": ("--iterations 3", "pr_spmv -i 3 -t 0")}
SCIPY = """import sys, time, scipy.io
start = time.perf_counter()
scipy.io.mmread(sys.argv[1]).tocsr()
print(time.perf_counter() - start)"""

Figures = Iterator[tuple[str, float]]


def kernel(program: str, name: str, words: str) -> Figures:
    command = [program, *words.split(), *"--pes 2 --mode conveyor --repeat 3 --json".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        assert job.stdout
        row, usage = json.loads(job.stdout.read()), os.wait4(job.pid, 0)[2]
    yield f"{name}: ms", row["seconds"] * 1e3
    yield f"{name}: M items/s", row["items_per_second"] / 1e6
    yield f"{name}: MiB, twice the peak of the larger PE", 2 * usage.ru_maxrss / 1024


def one_round(options: argparse.Namespace, matrix: Path) -> Figures:
    for name, (peer, rows) in BALE.items():
        yield from kernel(options.windrow, name, f"{name} -n {rows}")
        if options.bale:
            command = [*shlex.split(options.bale.format(peer)), "-n", str(rows)]
            text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
            models = re.findall(r"(?:AGP|Exstack|Conveyor).*: +([\d.]+)$", text, re.MULTILINE)
            yield f"{name}: ms of bale's fastest", min(map(float, models)) * 1e3
    # A search for a vertex that is not there ends as soon as the file is loaded.
    start, load = time.perf_counter(), [options.windrow, *"bfs --pes 2 --source none -f".split(), matrix]
    assert b"has no vertex" in subprocess.run(load, capture_output=True).stderr
    yield "load: ms", (time.perf_counter() - start) * 1e3
    if options.python:
        yield "load: ms of scipy", float(run([options.python, "-c", SCIPY, str(matrix)])) * 1e3
    for scale in (18, 22):
        yield from kernel(options.windrow, f"histogram {scale}", f"histogram -T {1 << scale - 1}")
        for name, (words, peer) in GAP.items():
            yield from kernel(options.windrow, f"{name} {scale}", f"{name} --scale {scale} {words}")
            if options.gap and scale == 22:
                text = run([*f"{options.gap}/{peer} -n 3 -f".split(), options.gap_graph])
                yield f"{name} {scale}: ms of GAP", float(re.findall(r"Average Time: +(\S+)", text)[0]) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("windrow", help="a release build")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bale", help="a command that runs the program {} on two PEs")
    parser.add_argument("--python", help="one that has scipy")
    parser.add_argument("--gap", help="the folder of the GAP suite's programs")
    parser.add_argument("--gap-graph", help="the graph of --scale 22, as its converter saves it")
    options, figures = parser.parse_args(), defaultdict[str, list[float]](list)
    with tempfile.TemporaryDirectory() as folder:
        matrix = Path(folder) / "ten-million.mtx"
        run([options.windrow, *"transpose --pes 2 -n 500K --mode conveyor --output".split(), str(matrix)])
        for _ in range(options.rounds):
            for name, figure in one_round(options, matrix):
                figures[name].append(figure)
    for name, values in figures.items():
        print(f"{name}: {median(values):.1f} ({min(values):.1f} to {max(values):.1f})")


if __name__ == "__main__":
    main()

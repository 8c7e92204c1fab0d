#!/usr/bin/env python3
"""Measures the graph kernels beside bale's, and loading beside scipy's, in interleaved rounds, and prints the medians.

Every figure is the median of warm runs. So bale's programs must be changed to run each model several times.
"""

import argparse
import json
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
    "toposort": ("topo", 200_000),
    "transpose": ("transpose_matrix", 200_000),
    "permute": ("permute_matrix", 200_000),
    "randperm": ("randperm", 1_000_000),
    "triangles": ("triangles", 100_000),
    "sssp": ("sssp", 100_000),
}
SCIPY = """import sys, time, scipy.io
start = time.perf_counter()
scipy.io.mmread(sys.argv[1]).tocsr()
print(time.perf_counter() - start)"""

Figures = Iterator[tuple[str, float]]


def kernel(program: str, name: str, words: str) -> Figures:
    row = json.loads(run([program, *words.split(), *"--pes 2 --mode conveyor --repeat 3 --json".split()]))
    yield f"{name}: ms", row["seconds"] * 1e3


def fastest_model(text: str) -> float:
    """The seconds of the fastest model in the output of one of bale's programs, without the model's first run."""
    runs = defaultdict[str, list[float]](list)
    for algorithm, model, seconds in re.findall(r"(Delta|Bellman-Ford)? ?(AGP|Exstack2?|Conveyor).*: +([\d.]+)$", text, re.MULTILINE):
        runs[algorithm + model].append(float(seconds))
    return min(median(seconds[1:]) for seconds in runs.values())


def one_round(options: argparse.Namespace, matrix: Path) -> Figures:
    for name, (peer, rows) in BALE.items():
        yield from kernel(options.windrow, name, f"{name} -n {rows}")
        if options.bale:
            command = [*shlex.split(options.bale.format(peer)), "-n", str(rows)]
            text = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
            yield f"{name}: ms of bale's fastest", fastest_model(text) * 1e3
    # A search for a vertex that is not there ends as soon as the file is loaded.
    start, load = time.perf_counter(), [options.windrow, *"bfs --pes 2 --source none -f".split(), matrix]
    assert b"has no vertex" in subprocess.run(load, capture_output=True).stderr
    yield "load: ms", (time.perf_counter() - start) * 1e3
    if options.python:
        yield "load: ms of scipy", float(run([options.python, "-c", SCIPY, str(matrix)])) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("windrow", help="a release build")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bale", help="a command that runs the program {} on two PEs")
    parser.add_argument("--python", help="one that has scipy")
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

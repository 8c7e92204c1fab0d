#!/usr/bin/env python3
"""Runs `windrow rma` and a peer's build of rma.c in turn, and prints a table of their medians.

Usage: rma.py ROUNDS 'WINDROW COMMAND' 'PEER COMMAND'. Both commands print JSON rows.
"""

import json
import shlex
import subprocess
import sys
from collections import defaultdict
from statistics import median

Row = tuple[str, int]


def main(rounds: int, commands: list[str]) -> None:
    latencies: dict[tuple[Row, int], list[float]] = defaultdict(list)
    rates: dict[tuple[Row, int], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for side, command in enumerate(commands):
            run = subprocess.run(shlex.split(command), stdout=subprocess.PIPE, text=True, check=True)
            for row in map(json.loads, run.stdout.splitlines()):
                latencies[(row["op"], row["item_bytes"]), side].append(row["seconds"] * 1e6)
                rates[(row["op"], row["item_bytes"]), side].append(row["items_per_second"] / 1e6)
    print("| Operation | Bytes | Latency, µs | Peer's / ours | M ops/s | Ours / peer's |\n|---|---|---|---|---|---|")
    for key in [key for key, side in latencies if side == 1]:
        latency, rate = ([median(figures[key, side]) for side in (0, 1)] for figures in (latencies, rates))
        streamed = "|" if key[0] in ("barrier", "reduce") else f"{rate[0]:.3g} | {rate[0] / rate[1]:.2f}"
        print(f"| {key[0]} | {key[1]:,} | {latency[0]:.3g} | {latency[1] / latency[0]:.2f} | {streamed} |")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])

#!/usr/bin/env python3
"""Compares histogram and index-gather with bale's, like for like, and prints the table.

A peer's command is given KERNEL ITEMS_PER_PE TABLE_WORDS_PER_PE. It checks its answer, and prints
"conveyor SECONDS", the median of its warm runs. Every program runs once in each round, and the
table has the medians over the rounds. Run it on two cores with nothing else running.
"""

import argparse
import itertools
import shlex
import tempfile
from functools import partial
from pathlib import Path

from compare import ITEMS, KERNELS, TABLES, Probe, build_floor, floor, measure, pairs, windrow

FABRICS = {"shm": "shared memory", "ofi": "TCP on loopback"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("windrow", type=Path, help="a release build of the command")
    parser.add_argument("--shm", required=True, metavar="COMMAND", help="runs bale on 2 PEs over shared memory")
    parser.add_argument("--tcp", required=True, metavar="COMMAND", help="the same over TCP on loopback")
    parser.add_argument("--shm-16", metavar="COMMAND", help="the same on 16 PEs, which divide the items and tables of 2")
    parser.add_argument("--on-windrow", type=Path, metavar="FILE", help="the peer's program, built on Windrow's convey.h")
    parser.add_argument("--items", type=int, default=ITEMS, help="for each of 2 PEs")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    ours = str(options.windrow.resolve())
    jobs = [(2, "shm", options.shm), (2, "ofi", options.tcp), (16, "shm", options.shm_16)]
    probes: list[Probe] = []
    # For each row's first cells, the names of its times.
    rows: dict[str, list[str]] = {}
    for (pes, fabric, peer), kernel, table in itertools.product(jobs, KERNELS, TABLES):
        if not peer:
            continue
        row = f"{pes} | {FABRICS[fabric]} | {kernel} | {table}"
        items, words = (str(2 * size // pes) for size in (options.items, TABLES[table]))
        job = f"{kernel} --pes {pes} --fabric {fabric} -n {items} -T {words} --mode conveyor"
        probes.append(partial(windrow, ours, row, job))
        probes.append(partial(pairs, [*shlex.split(peer), kernel, items, words], f"bale {row}"))
        rows[row] = [f"{row} conveyor", f"bale {row} conveyor", f"floor {table} local_{KERNELS[kernel]}"]
        if options.on_windrow:
            command = [ours, "run", "-n", str(pes), str(options.on_windrow.resolve()), kernel, items, words]
            probes.append(partial(pairs, command, f"C {row}", WINDROW_FABRIC=fabric))
            rows[row].append(f"C {row} conveyor")

    with tempfile.TemporaryDirectory() as scratch:
        bare = build_floor(Path(scratch))
        probes += [partial(floor, bare, table, options.items, "local") for table in TABLES]
        times = measure(probes, set(itertools.chain(*rows.values())), options.rounds)

    titles = ["PEs", "Fabric", "Kernel", "T", "Windrow, ms", "bale, ms", "bale / Windrow", "No communication, ms"]
    titles += ["On `convey.h`, ms", "bale / on `convey.h`"] if options.on_windrow else []
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for row, names in rows.items():
        own, bale, limit, *in_c = (times[name] * 1e3 for name in names)
        more = "".join(f" {ms:.1f} | {bale / ms:.2f} |" for ms in in_c)
        print(f"| {row} | {own:.1f} | {bale:.1f} | {bale / own:.2f} | {limit:.1f} |{more}")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures the figures of docs/performance.md beyond its headline, and prints them as its tables.

Every program runs once in each round, so a noisy spell slows all alike. Each figure is a ratio of
medians over the rounds. Run it on two cores with nothing else running.
"""

import argparse
import itertools
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ITEMS = 5_000_000
DIRECT_ITEMS = 20_000
# The items of a whole job, where PE counts are compared.
SHARED_ITEMS = 16_000_000
TABLES = {"10K": 10_000, "16M": 16_000_000}
# Each kernel, and its name in floor.c.
KERNELS = {"histogram": "histogram", "index-gather": "gather"}

Times = dict[str, float]
# Runs one program, and returns the seconds of each thing that it measured.
Probe = Callable[[], Times]


@dataclass(frozen=True)
class Ratio:
    """The time of `above` over the time of `below`."""

    title: str
    above: str
    below: str
    # How many times more items `below` moves than `above`.
    scale: float = 1.0


def run(command: list[str], **variables: str) -> str:
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=900, cwd=ROOT
    )
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr}")
    return done.stdout


def build(target: str, *arguments: str) -> str:
    """Builds one cargo target, and returns its executable."""
    lines = run(["cargo", *arguments, target, "--message-format=json"]).splitlines()
    built = (message for message in map(json.loads, lines) if message.get("executable"))
    return next(message["executable"] for message in built if message["target"]["name"] == target)


def windrow(program: str, name: str, arguments: str) -> Times:
    rows = map(json.loads, run([program, *arguments.split(), "--json"]).splitlines())
    # A thousand megabytes stand in the tables as a second does.
    fields = (("", "seconds", 1), (" bytes", "sent_bytes", 1e9))
    return {f"{name} {row['mode']}{end}": row[key] / unit for row in rows for end, key, unit in fields if row[key]}


def pairs(command: list[str], prefix: str, **variables: str) -> Times:
    """Runs a program that prints a name and its seconds on each line."""
    lines = run(command, **variables).splitlines()
    return {f"{prefix} {name}": float(seconds) for name, seconds in map(str.split, lines)}


def build_floor(scratch: Path) -> str:
    run(["cc", "-O3", "-pthread", "benches/floor.c", "-o", str(scratch / "floor")])
    return str(scratch / "floor")


def floor(program: str, table: str, items: int = ITEMS, only: str = "") -> Times:
    # Windrow gives a table of this size huge pages, so the floor gets them too.
    huge = {"FLOOR_HUGE": "1"} if TABLES[table] * 8 >= 2 << 20 else {}
    return pairs([program, str(items), str(TABLES[table]), only], f"floor {table}", **huge)


def sorting(program: str, links: int) -> Times:
    brief = "--warm-up-time 0.2 --measurement-time 0.5 --output-format bencher --discard-baseline"
    text = run([program, "--bench", f"/{links}$", *brief.split()])
    found = re.findall(r"sort/(\w+)/\d+ \.\.\. bench: *([\d,]+) ns", text)
    return {f"{name} {links}": float(nanos.replace(",", "")) / 1e9 for name, nanos in found}


def wall(name: str, command: list[str]) -> Times:
    start = time.perf_counter()
    run(command)
    return {name: time.perf_counter() - start}


def memory(program: str, kernel: str) -> str:
    """The row for the mean memory of a PE, with shared pages split among their users."""
    job = f"{kernel} --pes 16 --fabric ofi --mode conveyor -n 200K --repeat 1G"
    with subprocess.Popen([program, *job.split()], stderr=subprocess.DEVNULL) as launcher:
        time.sleep(10)
        try:
            pes = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
            maps = "".join(Path(f"/proc/{pe}/smaps_rollup").read_text() for pe in pes)
        finally:
            launcher.terminate()
    megabytes = statistics.mean(map(int, re.findall(r"^Pss: +(\d+)", maps, re.MULTILINE))) * 1024 / 1e6
    return f"| {kernel} | {megabytes:.1f} |"


def plan(options: argparse.Namespace, ours: str, scratch: Path) -> Iterator[Probe | Ratio]:
    bare = build_floor(scratch)
    for table, words in TABLES.items():
        yield partial(floor, bare, table)
        for kernel, floor_name in KERNELS.items():
            name, size = f"{kernel}, T = {table}", f"-n {ITEMS} -T {words}"
            yield partial(windrow, ours, name, f"{kernel} --pes 2 {size} --mode conveyor,direct")
            ring, direct = (f"floor {table} {way}_{floor_name}" for way in ("ring", "direct"))
            yield Ratio(f"{name}: conveyor / bare ring", f"{name} conveyor", ring)
            yield Ratio(f"{name}: direct / bare direct", f"{name} direct", direct)

    for kernel in KERNELS:
        for pes, hops in ((2, 1), (8, 1), (16, 1), (64, 1), (8, 3)):
            job = f"{kernel} --fabric shm --mode conveyor --pes {pes} -n {SHARED_ITEMS // pes} --hops {hops}"
            yield partial(windrow, ours, f"{kernel} {pes}x{hops}", job + (" --pes-per-node 2" if hops > 1 else ""))
        for pes in (8, 16, 64):
            yield Ratio(f"{kernel}: {pes} PEs / 2 PEs", f"{kernel} {pes}x1 conveyor", f"{kernel} 2x1 conveyor")
        yield Ratio(f"{kernel}, 8 PEs: three hops / one", f"{kernel} 8x3 conveyor", f"{kernel} 8x1 conveyor")

    for packing in ("off", "on"):
        job = f"histogram --pes 2 --fabric ofi -n {ITEMS} -T 16M --mode conveyor --packing {packing}"
        yield partial(windrow, ours, f"packing {packing}", job)
    yield Ratio("packing: on / off", "packing on conveyor", "packing off conveyor")

    for kernel, floor_name in KERNELS.items():
        job = f"{kernel} --pes 2 --fabric ofi"
        for table, words in TABLES.items():
            name, size = f"TCP {kernel}, T = {table}", f"-n {ITEMS} -T {words}"
            own = f"{name} conveyor"
            yield partial(windrow, ours, name, f"{job} {size} --mode conveyor")
            yield Ratio(f"{name}: conveyor / bare ring in memory", own, f"floor {table} ring_{floor_name}")
        name = f"TCP {kernel}, T = 10K"
        own, direct = f"{name} conveyor", f"{name} direct"
        yield partial(windrow, ours, name, f"{job} -T 10000 -n {DIRECT_ITEMS} --mode direct --repeat 3")
        yield Ratio(f"{name}: direct / conveyor, for each item", direct, own, scale=ITEMS / DIRECT_ITEMS)
        if options.raw_tcp:
            yield Ratio(f"{name}: direct / Sandia OpenSHMEM", direct, f"raw direct_{floor_name}")
    if options.raw_tcp:
        yield partial(pairs, [*shlex.split(options.raw_tcp), str(DIRECT_ITEMS), "10000"], "raw")

    for kernel, fabric, table in itertools.product(KERNELS, ("shm", "ofi"), TABLES):
        name = f"queues: {kernel}, {fabric}, T = {table}"
        yield partial(windrow, ours, name, f"{kernel} --pes 2 --fabric {fabric} -n {ITEMS} -T {table} --mode conveyor,queue")
        yield Ratio(f"{name}: queue / conveyor", f"{name} queue", f"{name} conveyor")
    yield partial(windrow, ours, "by queue", "toposort --pes 2 -n 200000 --mode conveyor,queue --repeat 3")
    yield Ratio("queues: toposort, shm: queue / conveyor", "by queue queue", "by queue conveyor")
    for skew, table in ((1.2, "16M"), (0, "16M"), (0, "10K")):
        name = f"queues: histogram, ofi, T = {table}, skew {skew}"
        job = f"histogram --pes 2 --fabric ofi -n {ITEMS} -T {table} --skew {skew}"
        yield partial(windrow, ours, name, f"{job} --mode queue,combine")
        yield Ratio(f"{name}: combine / queue", f"{name} combine", f"{name} queue")
        if skew:
            yield Ratio(f"{name}: the same, in MB sent", f"{name} combine bytes", f"{name} queue bytes")

    yield partial(pairs, [build("batches", "bench", "--no-run", "--bench")], "batches", WINDROW_FABRIC="ofi")
    for op in ("add", "get"):
        yield Ratio(f"batches: a million {op}s, ofi: raw / communication queue", f"batches raw_{op}", f"batches queued_{op}")

    pushes = build("push", "bench", "--no-run", "--bench")
    for links in (64, 2080):
        yield partial(sorting, pushes, links)
        for way in ("push", "exchange"):
            yield Ratio(f"{links} links: `{way}` / bare loop", f"{way} {links}", f"bare {links}")

    if options.empty_job:
        yield partial(wall, "start", [ours, "histogram", "--pes", "2", "-n", "1", "--repeat", "1"])
        yield partial(wall, "their start", shlex.split(options.empty_job))
        yield Ratio("start and end: Open MPI / Windrow", "their start", "start")


def measure(probes: list[Probe], wanted: set[str], rounds: int) -> Times:
    """Runs the probes in turn, and returns the median of each time over the rounds."""
    samples: dict[str, list[float]] = defaultdict(list)
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        results = [(probe, probe()) for probe in probes]
        # The first round shows which probes the wanted times need.
        probes = [probe for probe, times in results if wanted & times.keys()]
        for name, seconds in (pair for _, times in results for pair in times.items()):
            samples[name].append(seconds)
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def row(ratio: Ratio, times: Times) -> str:
    above, below = times[ratio.above], times[ratio.below]
    return f"| {ratio.title} | {above * 1e3:.1f} / {below * 1e3:.1f} | {ratio.scale * above / below:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("windrow", type=Path, help="a release build of the command")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", default="", metavar="REGEX", help="measure only the rows that match")
    parser.add_argument("--empty-job", metavar="COMMAND", help="runs a peer's program that only starts and ends, on 2 PEs")
    parser.add_argument("--raw-tcp", metavar="COMMAND", help="times Sandia OpenSHMEM's raw operations, with floor.c's arguments and output")
    options = parser.parse_args()

    ours = str(options.windrow.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        steps = list(plan(options, ours, Path(scratch)))
        ratios = [step for step in steps if isinstance(step, Ratio) and re.search(options.only, step.title)]
        wanted = {name for ratio in ratios for name in (ratio.above, ratio.below)}
        times = measure([step for step in steps if not isinstance(step, Ratio)], wanted, options.rounds)
    print("| Times compared | ms | Ratio |\n|---|---|---|")
    print("\n".join(row(ratio, times) for ratio in ratios))
    if re.search(options.only, "memory"):
        print("\n| Memory of a PE | MB |\n|---|---|")
        print("\n".join(memory(ours, kernel) for kernel in KERNELS))


if __name__ == "__main__":
    main()

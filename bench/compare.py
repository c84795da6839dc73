"""Times Tarry and its peers in turn, checks that their results agree, and prints a table in Markdown.

Tarry and one peer take short turns on a workload, so that both meet the same load on the machine, and the speed-up is
the median of the turns' ratios. The exit status is 1 if results disagree.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import random
import signal
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np
import peers

HERE = Path(__file__).parent
TARGETS: dict[str, float] = json.loads((HERE / "targets.json").read_text())
PEERS = ["numpy", "torch", "jax", "torch-compile"]
TURN_S = 0.1
FAR_BEHIND = 1.6
OUTSIDE_THE_MEAN = ("per_sample", "hvp", "lstm_step", "tiny_op", "push")
TOLERANCE = 2e-3  # Of the largest element that is compared.
# Without these, the peers spend much of their time on page faults.
MALLOC = (
    "glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=17179869184:glibc.malloc.hugetlb=1"
)


def matmul_shapes(rng: random.Random) -> Iterator[tuple[int, ...]]:
    def size(low: int, high: int) -> int:
        return round(low * (high / low) ** rng.random())

    def prime() -> int:
        return rng.choice([n for n in range(100, 900) if all(n % d for d in range(2, 30))])

    thin = [size(1, 8), size(256, 4096)]
    rng.shuffle(thin)
    for shape in (
        (1, size(8, 128), size(8, 128), size(8, 128)),
        (1, *thin, size(256, 2048)),
        (1, size(8, 128), size(8, 128), size(8192, 65536)),
        (1, size(256, 2048), size(256, 2048), size(4, 64)),
        (1, prime(), prime(), prime()),
        (size(4, 128), size(8, 128), size(8, 128), size(8, 128)),
    ):
        yield *shape, rng.randrange(2), rng.randrange(2), 0
    yield 1, prime(), prime(), prime(), rng.randrange(2), rng.randrange(2), 1


def conv_shapes(rng: random.Random) -> Iterator[tuple[int, ...]]:
    def image() -> tuple[int, int, int, int]:
        side = rng.choice([7, 14, 28, 56])
        channels = [rng.choice([16, 24, 32, 48]) * 56 // side for _ in range(2)]
        return rng.choice([1, 4, 16]), channels[0], channels[1], side

    yield *image(), 1, 1, 0, 1
    yield *image(), 3, 1, 1, 1
    yield *image(), 3, 2, 1, 1
    batch, channels, _, side = image()
    yield batch, channels, channels, side, 3, rng.choice([1, 2]), 1, channels
    window = rng.choice([3, 5, 7])
    yield rng.choice([1, 4]), 3, rng.choice([16, 32, 64]), rng.choice([64, 112, 224]), window, 2, window // 2, 1


def sum_shapes(rng: random.Random) -> Iterator[tuple[int, ...]]:
    for axis in range(3):
        shares, elements = [rng.random() + 0.1 for _ in range(3)], 2 ** rng.uniform(16, 24)
        yield *(max(2, round(elements ** (share / sum(shares)))) for share in shares), axis


def sweep_names(seed: int, repeats: int) -> list[str]:
    rng = random.Random(seed)
    families = {"matmul": matmul_shapes, "conv": conv_shapes, "sum": sum_shapes}
    return [
        f"{family}:{','.join(map(str, shape))}"
        for family, shapes in families.items()
        for _ in range(repeats)
        for shape in shapes(rng)
    ]


class Side:
    """A process that times workloads on request. Between turns it is stopped, so that its threads do not spin."""

    def __init__(self, name: str, args: argparse.Namespace) -> None:
        self.name = name
        command, environment = [args.bench, "--turns", "--results"], dict(os.environ)
        if name != "tarry":
            command = [sys.executable, str(HERE / "worker.py"), "--peer", name]
            environment["GLIBC_TUNABLES"] = MALLOC
        command += ["--threads", str(args.threads), "--seconds", str(TURN_S)]
        self.process = subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, text=True)

    def take_turn(self, workload: str) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), f"{workload}\n".encode())
        line = self.process.stdout.readline()
        if not line.endswith("}\n"):
            sys.exit(f"compare: {self.name} ended with status {self.process.wait()} on {workload}")
        self.process.send_signal(signal.SIGSTOP)
        return dict(json.loads(line))

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


@dataclass
class Match:
    """Tarry and one peer on one workload: the lines of their turns."""

    ours: list[dict[str, Any]]
    theirs: list[dict[str, Any]]

    def ratios(self) -> list[float]:
        return [b["median_s"] / a["median_s"] for a, b in zip(self.ours, self.theirs, strict=True)]

    def speedup(self) -> float:
        return statistics.median(self.ratios())

    def agrees(self) -> bool:
        ours, theirs = self.ours[0]["results"], self.theirs[0]["results"]
        return all(abs(a - b) <= TOLERANCE * max(map(abs, ours)) for a, b in zip(ours, theirs, strict=True))


Matches = dict[str, Match]  # Of one workload, by peer.


def closest(matches: Matches) -> Match:
    return min(matches.values(), key=Match.speedup)


def play(tarry: Side, peer: Side, workload: str, turns: int, matches: Matches) -> None:
    """A peer that stays far behind an earlier one is spared the rest of its turns."""
    behind = FAR_BEHIND * closest(matches).speedup() if matches else math.inf
    match = Match([], [])
    while len(match.ours) < turns and min(match.ratios(), default=0) <= behind:
        line = peer.take_turn(workload)
        if not line:
            return
        match.theirs.append(line)
        match.ours.append(tarry.take_turn(workload))
    matches[peer.name] = match


def play_all(args: argparse.Namespace, workloads: list[str]) -> dict[str, Matches]:
    table: dict[str, Matches] = {workload: {} for workload in workloads}
    for name in args.peers:
        with contextlib.closing(Side("tarry", args)) as tarry, contextlib.closing(Side(name, args)) as peer:
            for workload, matches in table.items():
                print(f"compare: {name}: {workload}", file=sys.stderr)
                play(tarry, peer, workload, args.turns, matches)
    return {workload: matches for workload, matches in table.items() if matches}


def milliseconds(lines: list[dict[str, Any]]) -> str:
    return f"{1e3 * statistics.median(line['median_s'] for line in lines):.4g}"


def print_table(table: dict[str, Matches], names: list[str]) -> None:
    print(f"| workload | tarry | {' | '.join(names)} | speed-up | quartiles | target |")
    print(f"| --- |{' --: |' * (len(names) + 4)}")
    groups = defaultdict(list)
    for workload, matches in table.items():
        best = closest(matches)
        low, high = np.quantile(best.ratios(), [0.25, 0.75])
        cells = [workload, milliseconds(best.ours)]
        cells += [milliseconds(matches[name].theirs) if name in matches else "" for name in names]
        cells += [f"{best.speedup():.2f}x", f"{low:.2f} to {high:.2f}"]
        cells += [f"{TARGETS[workload]}x" if workload in TARGETS else ""]
        print(f"| {' | '.join(cells)} |")
        if workload not in OUTSIDE_THE_MEAN:
            group = workload.partition(":")[0] if ":" in workload else "all but the transforms, tiny_op and push"
            groups[group].append(best.speedup())
    print()
    for group, speedups in groups.items():
        print(f"- {group}: geometric mean {statistics.geometric_mean(speedups):.2f}x, least {min(speedups):.2f}x")


def print_setting(args: argparse.Namespace, table: dict[str, Matches]) -> None:
    limits = json.loads(subprocess.check_output([args.bench, "--threads", str(args.threads), "--limits"]))
    print(f"Milliseconds on {args.threads} threads, which reach {limits['gflop_per_s']:.0f} GFLOP/s of f32", end="")
    print(f" multiply-adds and read {limits['gb_per_s']:.0f} GB/s.")
    versions = {name: match.theirs[0]["version"] for matches in table.values() for name, match in matches.items()}
    print(", ".join(f"{name} {version}" for name, version in versions.items()) + ".\n")


def write_chart(table: dict[str, Matches], path: Path) -> None:
    left, unit, row, most = 130, 130, 22, 4.0
    width, height = left + int(most * unit) + 60, row * (len(table) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font: 13px sans-serif">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{left}" y="16">The best peer\'s time over Tarry\'s. The line is 1x; ticks are targets.</text>',
    ]
    for i, (name, matches) in enumerate(table.items()):
        y, speedup = row * (i + 1) + 6, closest(matches).speedup()
        length, tick = unit * min(speedup, most), left + unit * min(TARGETS.get(name, 1), most)
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{name}</text>',
            f'<rect x="{left}" y="{y}" width="{length:.0f}" height="17" fill="#7aa6d6"/>',
            f'<path d="M{tick:.0f} {y}v17" stroke="#b4451f" stroke-width="2"/>',
            f'<text x="{max(left + length, tick) + 6:.0f}" y="{y + 13}">{speedup:.2f}x</text>',
        ]
    parts.append(f'<path d="M{left + unit} {row}V{height - 10}" stroke="#333"/></svg>')
    path.write_text("\n".join(parts) + "\n")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/compare", description=__doc__)
    parser.add_argument("bench", help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS), metavar="NAME")
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=peers.available_cores())
    parser.add_argument("--turns", type=int, default=9, help="that each side takes on a workload")
    parser.add_argument(
        "--sweep", type=int, nargs="?", const=3, metavar="N", help="N random shapes of each kind instead"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sweep")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    args = parser.parse_args()
    if args.turns < 1 or not 1 <= args.threads <= peers.available_cores():
        parser.error(f"--turns must be positive, and --threads between 1 and {peers.available_cores()}")
    return args


def main() -> int:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Or a stopped side would be left behind.
    table = play_all(args, sweep_names(args.seed, args.sweep) if args.sweep else args.only)
    print_setting(args, table)
    print_table(table, args.peers)
    if args.chart:
        write_chart(table, args.chart)
    problems = [
        f"{workload} disagrees with {name}"
        for workload, matches in table.items()
        for name, match in matches.items()
        if not match.agrees()
    ]
    print("\n" + ("\n".join(problems) or "All results agree."))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

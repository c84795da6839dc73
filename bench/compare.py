"""Times Tarry and its peers in turn, checks that their results agree, and prints a table in Markdown.

Each side's time is the least of its medians over the rounds. The exit status is 1 if results disagree.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peers

HERE = Path(__file__).parent
TARGETS: dict[str, float] = json.loads((HERE / "targets.json").read_text())
OVERHEADS = ("tiny_op", "push")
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


def run(command: list[str], environment: dict[str, str]) -> list[dict[str, Any]]:
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        print(f"compare: exit status {done.returncode} from {' '.join(command)}", file=sys.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.endswith("}")]


class Timings:
    """The best line of each side for each workload."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.lines: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)

    def take(self, side: str, names: list[str], seconds: float) -> None:
        print(f"compare: {side}: {' '.join(names)[:100]}", file=sys.stderr)
        options = ["--threads", str(self.args.threads), "--seconds", str(seconds), "--only", *names]
        if side == "tarry":
            lines = run([self.args.bench, "--results", *options], {})
        else:
            lines = run([sys.executable, str(HERE / "worker.py"), "--peer", side, *options], {"GLIBC_TUNABLES": MALLOC})
        for line in lines:
            known = self.lines[line["workload"]]
            known[side] = min(known.get(side, line), line, key=lambda one: one["median_s"])

    def take_rounds(self, names: list[str], seconds: float) -> None:
        """After the first round, a peer runs only the workloads on which it came near the best of them."""
        for turn in range(self.args.rounds):
            self.take("tarry", names, seconds)
            for peer in self.args.peers:
                chosen = [name for name in names if turn == 0 or self.is_near_best(name, peer)]
                if chosen:
                    self.take(peer, chosen, seconds)

    def seconds(self, name: str, side: str) -> float:
        return float(self.lines[name][side]["median_s"])

    def rivals(self, name: str) -> list[str]:
        return sorted(set(self.lines[name]) - {"tarry"}, key=lambda side: self.seconds(name, side))

    def is_near_best(self, name: str, peer: str) -> bool:
        rivals = self.rivals(name)
        return peer in rivals and self.seconds(name, peer) < 1.5 * self.seconds(name, rivals[0])

    def speedup(self, name: str) -> float:
        return self.seconds(name, self.rivals(name)[0]) / self.seconds(name, "tarry")

    def disagreements(self, name: str) -> list[str]:
        ours = self.lines[name]["tarry"]["results"]
        allowed = TOLERANCE * max(map(abs, ours))
        return [
            side
            for side in self.rivals(name)
            if not all(abs(a - b) <= allowed for a, b in zip(ours, self.lines[name][side]["results"], strict=True))
        ]


def print_table(timings: Timings, names: list[str], sides: list[str]) -> None:
    print(f"| workload | {' | '.join(sides)} | speed-up | target |\n| --- |{' --: |' * (len(sides) + 2)}")
    for name in names:
        times = [f"{1e3 * timings.seconds(name, s):.4g}" if s in timings.lines[name] else "" for s in sides]
        target = f"{TARGETS[name]}x" if name in TARGETS else ""
        print(f"| {name} | {' | '.join(times)} | {timings.speedup(name):.2f}x | {target} |")
    groups = defaultdict(list)
    for name in names:
        if name not in OVERHEADS:
            groups[name.partition(":")[0] if ":" in name else "all but tiny_op and push"].append(timings.speedup(name))
    print()
    for group, speedups in groups.items():
        print(f"- {group}: geometric mean {statistics.geometric_mean(speedups):.2f}x, least {min(speedups):.2f}x")


def write_chart(timings: Timings, names: list[str], path: Path) -> None:
    left, unit, row, most = 130, 130, 22, 4.0
    width, height = left + int(most * unit) + 60, row * (len(names) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font: 13px sans-serif">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{left}" y="16">The best peer\'s time over Tarry\'s. The line is 1x; ticks are targets.</text>',
    ]
    for i, name in enumerate(names):
        y, speedup = row * (i + 1) + 6, timings.speedup(name)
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
    parser.add_argument("--peers", nargs="+", choices=peers.PEERS, default=list(peers.PEERS))
    parser.add_argument("--threads", type=int, default=peers.available_cores())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--sweep", type=int, nargs="?", const=3, metavar="N", help="N random shapes of each kind instead"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sweep")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    timings = Timings(args)
    names = sweep_names(args.seed, args.sweep) if args.sweep else args.only
    timings.take_rounds(names, 0.2 if args.sweep else 1.0)
    compared = [name for name in names if "tarry" in timings.lines[name] and timings.rivals(name)]
    versions = {side: line["version"] for name in compared for side, line in timings.lines[name].items()}
    for limits in run([args.bench, "--threads", str(args.threads), "--limits"], {}):
        print(f"Milliseconds on {args.threads} threads, which reach {limits['gflop_per_s']:.0f} GFLOP/s of f32", end="")
        print(f" multiply-adds and read {limits['gb_per_s']:.0f} GB/s.")
    print(", ".join(f"{side} {version}" for side, version in versions.items()) + ".\n")
    print_table(timings, compared, list(versions))
    if args.chart:
        write_chart(timings, compared, args.chart)
    problems = [f"{name} did not run on Tarry" for name in names if "tarry" not in timings.lines[name]]
    problems += [f"{name} disagrees with {side}" for name in compared for side in timings.disagreements(name)]
    print("\n" + ("\n".join(problems) or "All results agree."))
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

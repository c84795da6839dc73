"""Unmodified models of timm and transformers through torch.compile, beside eager PyTorch and Inductor."""

from __future__ import annotations

import argparse
import compileall
import contextlib
import sys

import torch_models
import torch_worker
import turns

PEERS = ["eager", "inductor"]
PROGRAMS = ["python-package"]
# Each side's dropout draws other numbers, so their losses are only alike.
TOLERANCES = {"inference": turns.TOLERANCE, "training": 0.25}


def side_of(args: argparse.Namespace, name: str) -> turns.Side:
    settings = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TARRY_THREADS"), str(args.threads))
    settings |= turns.MALLOC | {"PYTHONPATH": str(args.build / "python")}
    return turns.Side(name, [sys.executable, torch_worker.__file__, name, str(turns.TURN_S)], settings)


def print_row(workload: str, matches: turns.Matches, peers: list[str]) -> None:
    best = turns.closest(matches)
    cells = [workload, turns.milliseconds(best.ours), *(turns.milliseconds(matches[peer].theirs) for peer in peers)]
    first = best.ours[0]["first_s"]
    cells += [f"{best.speedup():.2f}x", f"{first:.1f}"]
    if "inductor" in peers:
        theirs = matches["inductor"].theirs[0]["first_s"]
        cells += [f"{theirs:.1f}", f"{first / theirs:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = list(torch_models.MODELS)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help="of: %(choices)s")
    parser.add_argument("--modes", nargs="+", choices=torch_models.MODES, default=torch_models.MODES)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.set_defaults(turns=5)


def run(args: argparse.Namespace) -> int:
    # As pip does, since a first call includes the backend's import.
    compileall.compile_dir(args.build / "python", quiet=1)
    table: turns.Table = {f"{name}:{mode}": {} for mode in args.modes for name in args.only}
    columns = ["tarry", *args.peers, "speed-up", "first call, s"] + ["Inductor's", "share"] * ("inductor" in args.peers)
    print(f"| workload | {' | '.join(columns)} |\n| --- |{' --: |' * len(columns)}", flush=True)
    with contextlib.ExitStack() as stack:
        tarry, *peers = (stack.enter_context(side_of(args, name)) for name in ("tarry", *args.peers))
        for workload, matches in table.items():
            for peer in peers:
                turns.play(tarry, peer, workload, args.turns, matches)
                peer.take_turn("")
            tarry.take_turn("")
            print_row(workload, matches, args.peers)
    print()
    turns.print_setting(args.bench, args.threads, table)
    turns.print_means(table, lambda workload: workload.partition(":")[2])
    return turns.print_verdict(table, lambda workload: TOLERANCES[workload.partition(":")[2]])

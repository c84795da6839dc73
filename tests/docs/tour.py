"""Checks that the output shown in docs/internals/tour.md is what tour.c prints today, or with --update makes it so."""

import argparse
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "internals" / "tour.md"
SHOWN = re.compile(r"(<!-- output: ([\w ]+) -->\n```\w*\n)(.*?)(?=^```$)", re.DOTALL | re.MULTILINE)
SKIPPED = 77


def report(topic, number):
    """The report on the program's first or second evaluation."""
    return lambda output: re.findall(
        rf"^{topic}\n.*?(?=^nodes$|^graph$|^schedule$|\Z)", output, re.DOTALL | re.MULTILINE
    )[number]


def around(pattern, before, after):
    """Some lines about the first that has the pattern."""

    def cut(output):
        lines = output.splitlines()
        found = [i for i, line in enumerate(lines) if re.search(pattern, line)]
        if not found:
            sys.exit(f"no line of the output has {pattern}: choose another in {__file__}")
        return textwrap.dedent("\n".join(lines[found[0] - before : found[0] + after + 1]) + "\n")

    return cut


EXCERPTS = {
    "cpu": {
        "forward nodes": report("nodes", 0),
        "forward graph": report("graph", 0),
        "forward schedule": report("schedule", 0),
        "backward graph": report("graph", 1),
        "backward schedule": report("schedule", 1),
    },
    "llvm": {"llvm tile": around(r"call <8 x float> @llvm\.fma", 4, 4)},
    "cuda": {"cuda kernel": around("__global__", 0, 2), "cuda tile": around(r"\{fmaf\(", 3, 1)},
}


def run(program, backend):
    """What the program prints, or None where the backend cannot run. Nothing of this machine may show in it."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("TARRY_", "STANDIN_"))}
    settings |= {"BACKEND": backend, "TARRY_CPU": "x86-64-v3", "TARRY_THREADS": "1", "TARRY_CACHE_DIR": ""}
    settings["TARRY_DEBUG"] = "nodes,graph,schedule" if backend == "cpu" else "source"
    result = subprocess.run([program], env=settings, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return result.stderr
    if not re.search("backend is unusable|cannot run on this CPU", result.stderr):
        sys.exit(result.stderr)
    print(f"skipped {backend}: {result.stderr}")
    return None


def renumbered(text):
    """With generated names counted from 0, since a change anywhere earlier in a kernel shifts them."""
    numbers = {}
    return re.sub(r"\b([psv])(\d+)\b", lambda name: f"{name[1]}{numbers.setdefault(name[2], len(numbers))}", text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true")
    parser.add_argument("program")
    parser.add_argument("backends", nargs="+", choices=EXCERPTS)
    arguments = parser.parse_args()

    current = {}
    for backend in arguments.backends:
        if (output := run(arguments.program, backend)) is not None:
            current |= {name: cut(output) for name, cut in EXCERPTS[backend].items()}
    page = PAGE.read_text(encoding="utf-8")
    if arguments.update:
        PAGE.write_text(SHOWN.sub(lambda block: block[1] + current.get(block[2], block[3]), page), encoding="utf-8")
        return 0

    shown = {block[2]: block[3] for block in SHOWN.finditer(page)}
    stale = [name for name, text in current.items() if renumbered(text) != renumbered(shown[name])]
    for name in stale:
        print(f"The {name} in {PAGE.name} is now this; `ninja -C build update-tour` puts it there.\n{current[name]}")
    return 1 if stale else 0 if current else SKIPPED


if __name__ == "__main__":
    sys.exit(main())

"""Checks that no files of src/ call each other in a cycle, from the symbols of their objects.

Usage: check_calls.py BUILD_DIR, once the library is built there. A use of a function's address, or of a variable,
counts as a call. An inline function counts as part of the file that uses it.
"""

import json
import subprocess
import sys
from collections import deque
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"

# For each file, the files that it calls, and the symbols by which it does.
Calls = dict[str, dict[str, list[str]]]


def objects_of(build: Path) -> dict[str, Path]:
    """The library's object for each source file, which is named from src/."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        source = (build / entry["file"]).resolve()
        if source.is_relative_to(SOURCES) and "libtarry-internal" in entry["output"]:
            objects[str(source.relative_to(SOURCES))] = build / entry["output"]
    return objects


def symbols_of(path: Path, which: str) -> list[str]:
    command = ["nm", "--extern-only", "--portability", which, str(path)]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [line.split()[0] for line in listing.splitlines()]


def calls_between(objects: dict[str, Path]) -> Calls:
    homes = {symbol: file for file, path in objects.items() for symbol in symbols_of(path, "--defined-only")}
    calls: Calls = {file: {} for file in objects}
    for file, path in objects.items():
        for symbol in symbols_of(path, "--undefined-only"):
            if symbol in homes:
                calls[file].setdefault(homes[symbol], []).append(symbol)
    return calls


def reachable_from(calls: Calls, start: str) -> set[str]:
    found: set[str] = set()
    pending = deque([start])
    while pending:
        fresh = calls[pending.popleft()].keys() - found
        found |= fresh
        pending.extend(fresh)
    return found


def cycles_in(calls: Calls) -> list[list[str]]:
    """The strongly connected components that have more than one file."""
    reach = {file: reachable_from(calls, file) for file in calls}
    components = {frozenset(other for other in reach[file] if file in reach[other]) for file in calls}
    return sorted(sorted(component) for component in components if component)


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    objects = objects_of(Path(sys.argv[1]))
    if not objects:
        sys.exit(f"{sys.argv[1]} builds nothing of {SOURCES}")
    calls = calls_between(objects)
    cycles = cycles_in(calls)
    for cycle in cycles:
        print(f"{len(cycle)} files call each other:")
        for caller in cycle:
            for callee in sorted(calls[caller].keys() & cycle):
                print(f"    {caller} -> {callee}: {', '.join(calls[caller][callee])}")
    return 1 if cycles else 0


if __name__ == "__main__":
    sys.exit(main())

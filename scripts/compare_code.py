"""Compares the LLVM and CUDA that two commits generate for the benchmark and the tests, apart from names.

Each commit is built, and its programs run with TARRY_DEBUG=source. What a commit generated is kept for the next
comparison. The status is 1 if a kernel of OLD is not among those of NEW; kernels that only NEW has are counted.
"""

import argparse
import difflib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
STORE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tarry" / "compare-code"

# The tests that compile kernels, but for those whose kernels depend on timing or on where an allocation fails.
TESTS = re.compile(r"(?!out_of_memory).*-llvm-lazy|random_\w+-(x86.*|aarch64)|arithmetic|lowering|cuda-.*")
# An LLVM module runs up to its last function; CUDA goes from the inputs' struct, which follows the prelude.
KERNEL = re.compile(r"^(?:; LLVM |struct inputs ).*\n(?:(?!; LLVM |struct inputs ).*\n)*", re.MULTILINE)
NAME = re.compile(r"[%@](?!llvm\.)[\w.]+(?=\()(?<=\d)|%[\w.]+|^[\w.]+(?=:$)|\b[psv]\d+\b|\btarry_\w+", re.MULTILINE)


class Run(NamedTuple):
    name: str
    command: list[str]
    environment: dict[str, str]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def build(source: Path, folder: Path) -> None:
    if not (folder / "build.ninja").exists():
        output_of("meson", "setup", "-Doptimization=1", "-Dpython=disabled", "-Dmpi=disabled", folder, source)
    output_of("ninja", "-C", folder)


def runs_of(folder: Path) -> list[Run]:
    tests = json.loads(output_of("meson", "introspect", "--tests", folder))
    runs = [
        Run("guarded-" * ("tarry:guarded" in test["suite"]) + test["name"], test["cmd"], test["env"])
        for test in tests
        if (TESTS.fullmatch(test["name"]) and "tarry:long" not in test["suite"])
        or re.fullmatch(r"cuda-bench.*sm_80", test["name"])
    ]
    bench = [str(folder / "bench" / "tarry-bench"), "--seconds", "0.001", "--threads", "2"]
    return [Run("bench-llvm", bench, {"BACKEND": "llvm"}), *runs]


def renumbered(function: str) -> str:
    numbers: dict[str, int] = {}
    return NAME.sub(lambda name: f"n{numbers.setdefault(name[0].lstrip('%'), len(numbers))}", function)


def without_names(kernel: str) -> str:
    """With each function's values, labels and callees numbered in the order in which they appear."""
    code = kernel[: kernel.find("\n}\n", max(kernel.rfind("\ndefine "), kernel.rfind("__global__"))) + 3]
    return "".join(map(renumbered, re.split(r'(?m)^(?=define |extern "C")', code)))


def kernels_of(run: Run) -> list[str]:
    settings = os.environ | run.environment | {"TARRY_DEBUG": "source", "TARRY_CACHE_DIR": str(STORE / "kernels")}
    result = subprocess.run(run.command, env=settings, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode not in (0, 77):
        print(f"{run.name} failed with status {result.returncode}, so it may lack kernels", file=sys.stderr)
    return list(dict.fromkeys(map(without_names, KERNEL.findall(result.stderr))))


def generate(folder: Path, only: str, kept: Path | None) -> dict[str, list[str]]:
    def recall(run: Run) -> list[str]:
        file = kept and kept / f"{run.name}.json"
        if file and file.exists():
            return list(json.loads(file.read_text(encoding="utf-8")))
        kernels = kernels_of(run)
        if file:
            file.write_text(json.dumps(kernels), encoding="utf-8")
        return kernels

    runs = [run for run in runs_of(folder) if re.search(only, run.name)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip((run.name for run in runs), pool.map(recall, runs), strict=True))


def of_commit(commit: str, only: str) -> dict[str, list[str]]:
    folder = STORE / output_of("git", "rev-parse", "--verify", f"{commit}^{{commit}}")
    if not (folder / "source").exists():
        folder.mkdir(parents=True, exist_ok=True)
        output_of("git", "archive", "--prefix=source/", "-o", folder / "source.tar", commit)
        output_of("tar", "-xf", folder / "source.tar", "-C", folder)
    build(folder / "source", folder / "source" / "build")
    return generate(folder / "source" / "build", only, folder)


def of_working_tree(only: str) -> dict[str, list[str]]:
    folder = ROOT / os.environ.get("TARRY_BUILD_DIR", "build")
    build(ROOT, folder)
    return generate(folder, only, None)


def difference(gone: str, added: list[str]) -> str:
    """Between a kernel and the new one that shares most lines with it."""
    lines = set(gone.splitlines())
    nearest = min(added, key=lambda kernel: len(lines ^ set(kernel.splitlines())))
    diff = difflib.unified_diff(gone.splitlines(), nearest.splitlines(), "old", "new", lineterm="", n=2)
    return "\n".join(list(diff)[:40])


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/compare-code", description=__doc__)
    parser.add_argument("old", metavar="OLD", help="a commit")
    parser.add_argument("new", metavar="NEW", nargs="?", help="a commit; by default the working tree")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the runs to compare, such as 'bench|^cuda'")
    parser.add_argument("--diff", action="store_true", help="show how the first changed kernel of each run differs")
    arguments = parser.parse_args()

    try:
        old = of_commit(arguments.old, arguments.only)
        new = of_commit(arguments.new, arguments.only) if arguments.new else of_working_tree(arguments.only)
    except subprocess.CalledProcessError as failure:
        sys.exit(f"{failure.stdout}{failure}")
    total = changed = 0
    for name, kernels in old.items():
        before, after = set(kernels), set(new.get(name, []))
        gone = [kernel for kernel in kernels if kernel not in after]
        added = [kernel for kernel in new.get(name, []) if kernel not in before]
        total += len(kernels)
        changed += len(gone)
        if gone or added:
            print(f"{name}: {len(gone)} of {len(kernels)} kernels are gone, and {len(added)} are new")
        if gone and added and arguments.diff:
            print(difference(gone[0], added))
    print(f"{total - changed} of {total} kernels are as they were, in {len(old)} runs")
    return 1 if changed or not total else 0


if __name__ == "__main__":
    sys.exit(main())

"""Follows the tour's recipe for a primitive op or for a backend in a copy of the tree. With all its steps the checks
must pass, and with any one file's step left out they must fail.

A recipe is a diff without line numbers: "--- path" names a file, a line that begins with a space is the start of the
first line there that matches, and the lines that begin with "+" go after it. A line that begins with "-" replaces that
text by the "+" line after it.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "internals" / "tour.md"
OPTIONS = [
    "--buildtype=plain",
    "-Dwerror=true",
    *(f"-D{part}=disabled" for part in ["python", "examples", "bench", "mpi"]),
]

# For each recipe, the tests that judge it. The first must exist; the others are run if the build has them.
CHECKS = {"op": ["ops-cpu", "ops-llvm", "exports"], "backend": ["ops-echo", "creation-echo-lazy"]}


def edited(text, hunk):
    """The text of a file after one step."""
    position, old = len(text), None
    for line in hunk.splitlines():
        mark, body = line[0], line[1:]
        if mark == "-":
            old = body
        elif mark == " ":
            found = re.search(f"^{re.escape(body)}.*\n", text, re.MULTILINE)
            if not found:
                sys.exit(f"{PAGE}: no line of the file begins with {body}")
            position = found.end()
        elif old is not None:
            if old not in text:
                sys.exit(f"{PAGE}: the file no longer has {old}")
            text, old = text.replace(old, body, 1), None
        else:
            text = f"{text[:position]}{body}\n{text[position:]}"
            position += len(body) + 1
    return text


def steps_of(recipe):
    """For each path, its text before the step, None for a new file, and its text after."""
    block = re.search(rf"<!-- recipe: {recipe} -->\n```diff\n(.*?)^```$", PAGE.read_text(encoding="utf-8"), re.S | re.M)
    _, *parts = re.split(r"^--- (.*)\n", block[1], flags=re.MULTILINE)
    steps = {}
    for path, hunk in zip(parts[::2], parts[1::2], strict=True):
        before = (ROOT / path).read_text(encoding="utf-8") if (ROOT / path).exists() else None
        steps[path] = (before, edited(before or "", hunk))
    return steps


def put(path, text):
    if text is None:
        path.unlink()
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def check(build, recipe):
    """Checks the layers, and builds and runs the recipe's tests."""
    configured = run("ninja", "-C", build, "build.ninja")
    if configured.returncode != 0:
        return configured
    listed = run("meson", "test", "-C", build, "--list", "--no-rebuild").stdout.split()
    tests = [name for name in CHECKS[recipe] if name in listed]
    if CHECKS[recipe][0] not in tests:
        return subprocess.CompletedProcess([], 1, f"there is no test {CHECKS[recipe][0]}")
    layers = run(sys.executable, build.parent / ".ci" / "check_layers.py")
    return layers if layers.returncode != 0 else run("meson", "test", "-C", build, "--print-errorlogs", *tests)


def follow(recipe, steps, tree):
    shutil.copytree(ROOT, tree, ignore=lambda folder, names: [n for n in names if is_generated(Path(folder) / n)])
    for path, (_, after) in steps.items():
        put(tree / path, after)
    result = run("meson", "setup", tree / "build", tree, *OPTIONS)
    if result.returncode != 0 or (result := check(tree / "build", recipe)).returncode != 0:
        sys.exit(f"{result.stdout}\nThe recipe fails with all its steps.")
    # The first steps are those that rebuild the most, so they are left out last.
    for path, (before, after) in reversed(steps.items()):
        put(tree / path, before)
        if check(tree / "build", recipe).returncode == 0:
            sys.exit(f"Nothing fails without the step in {path}.")
        print(f"leaving out {path} fails", flush=True)
        put(tree / path, after)


def is_generated(path):
    return (path.name.startswith(".") and path.name != ".ci") or (path / "meson-private").exists()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry", action="store_true", help="only check that the steps fit today's files")
    parser.add_argument("recipes", nargs="+", choices=CHECKS)
    arguments = parser.parse_args()
    for recipe in arguments.recipes:
        steps = steps_of(recipe)
        if not arguments.dry:
            with tempfile.TemporaryDirectory() as folder:
                follow(recipe, steps, Path(folder) / "tarry")


if __name__ == "__main__":
    main()

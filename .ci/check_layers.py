"""Checks that includes only point down the layers, and that programs on the public API stay on it."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ["base", "lazy", "schedule", "backends", "runtime", "frontend"]
PUBLIC_TYPES = ["types.h", "collectives.h"]
PUBLIC_ONLY = ["include", "extensions", "examples", "bench", "tools", "tests/api"]
# What each folder of src/backends may include from the others. The interpreter judges them, so it shares nothing.
BACKEND_USES = {"llvm": ["codegen"], "cuda": ["codegen"]}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]')


def objection(file: Path, header: Path) -> str | None:
    """Why `file`, relative to the root, may not include `header`."""
    target = header.parts[0]
    if any(file.is_relative_to(folder) for folder in PUBLIC_ONLY):
        return "only the public API may be used here" if target in LAYERS or "src" in header.parts else None
    if file.parts[0] != "src":
        return None
    layer = file.parts[1]
    if ".." in header.parts:
        return "headers are named from src/"
    if target == "tarry" and layer != "frontend" and header.name not in PUBLIC_TYPES:
        return "below the frontend, only the public types may be used"
    if target in LAYERS and LAYERS.index(target) > LAYERS.index(layer):
        return f"{target} is above {layer}"
    if target == "backends" and len(header.parts) > 2:
        own = file.parts[2] if layer == "backends" else layer
        if header.parts[1] not in [own, *BACKEND_USES.get(own, [])]:
            return f"{own} may not use the inside of backends/{header.parts[1]}"
    return None


def main() -> int:
    faults = 0
    for path in sorted(path for folder in ["src", *PUBLIC_ONLY] for path in (ROOT / folder).rglob("*.[ch]")):
        file = path.relative_to(ROOT)
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if (match := INCLUDE.match(line)) and (reason := objection(file, Path(match[1]))):
                print(f"{file}:{number}: {match[1]}: {reason}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

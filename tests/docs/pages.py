"""Checks the README and docs/: that links lead somewhere, that the names of the API exist, and that C samples compile.

A sample may be a whole program, an excerpt of a file that the build compiles, or a fragment. A fragment's includes and
definitions go outside a function and its statements inside one, after context.h.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
HEADERS = [*ROOT.glob("include/tarry/*.h"), *ROOT.glob("extensions/*/include/tarry/*.h")]
SOURCES = [path for folder in ["src", "examples", "tests"] for path in (ROOT / folder).rglob("*.[ch]")]

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
API_NAME = re.compile(r"\b(?:ty|TY)_\w+")
# An include, or a function or a type that begins in the first column and ends on that line or in the first column.
DEFINITION = re.compile(r"^(?:#.*|(?:static|typedef|int main)\b(?:.*\}$|.*;$|(?s:.*?)^\}.*))", re.MULTILINE)


def line_of(text, position):
    return text.count("\n", 0, position) + 1


def blanked(text):
    return re.sub(r"[^\n]", " ", text)


def prose(page):
    return BLOCK.sub(lambda block: blanked(block[0]), page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links():
    for page in PAGES:
        text = re.sub(r"`[^`\n]*`", lambda code: blanked(code[0]), prose(page))
        for link in re.finditer(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)", text):
            target = page.parent / link[1] if link[1] else page
            if not target.exists() or (link[2] and link[2] not in anchors(target)):
                yield f"{page}:{line_of(text, link.start())}: {link[0][1:]} leads nowhere"


def unknown_names():
    known = {name for header in HEADERS for name in API_NAME.findall(header.read_text(encoding="utf-8"))}
    for page in PAGES:
        text = prose(page)
        for name in API_NAME.finditer(text):
            # A family may be named by how it begins, as in ty_init_* and TY_STAT_.
            is_family = name[0].endswith("_") or text.startswith("*", name.end())
            if name[0] not in known and not (is_family and any(other.startswith(name[0]) for other in known)):
                yield f"{page}:{line_of(text, name.start())}: the headers have no {name[0]}"


def as_translation_unit(sample, origin):
    if "int main(" in sample and "<tarry/" in sample:
        return origin + sample
    statements = DEFINITION.sub(lambda definition: blanked(definition[0]), sample)
    definitions = "".join(
        old if old != new else "\n"
        for old, new in zip(sample.splitlines(True), statements.splitlines(True), strict=True)
    )
    result = "ty_status" if re.search(r"\breturn [^;]", statements) else "void"
    return f'#include "context.h"\n{origin}{definitions}{result} sample(void) {{\n{origin}{statements}}}\n'


def squeezed(code):
    return " ".join(code.split())


def uncompilable_samples(*compiler):
    compiled = [squeezed(path.read_text(encoding="utf-8")) for path in SOURCES]
    flags = ["-std=c11", "-fsyntax-only", "-Wall", "-Wpedantic", "-Werror", "-Wno-unused", "-Wno-return-type"]
    flags += ["-Wno-unknown-pragmas"]  # OpenMP's
    flags += [f"-I{folder}" for folder in [HERE, ROOT / "include", *ROOT.glob("extensions/*/include")]]
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            if block[1] != "c" or any(squeezed(block[2]) in source for source in compiled):
                continue
            line = line_of(text, block.start(2))
            if "<tarry/mpi.h>" in block[2] and "-DHAVE_MPI" not in compiler:
                print(f"{page}:{line}: skipped, since it needs MPI")
                continue
            with tempfile.NamedTemporaryFile("w", suffix=".c", encoding="utf-8") as unit:
                print(as_translation_unit(block[2], f'#line {line} "{page}"\n'), file=unit, flush=True)
                result = subprocess.run([*compiler, *flags, unit.name], capture_output=True, text=True, check=False)
            if result.returncode != 0:
                yield f"{result.stderr}(What a fragment takes for granted is declared in {HERE / 'context.h'}.)"


def undocumented_functions():
    """A comment covers the declarations that follow it, up to a blank line."""
    for header in HEADERS:
        documented = False
        for number, line in enumerate(header.read_text(encoding="utf-8").splitlines(), 1):
            documented = bool(line) and (documented or line.startswith("/*"))
            if line.startswith(("TY_API", "static inline")) and not documented and "/*" not in line:
                yield f"{header}:{number}: no comment says what this function does"


CHECKS = {
    "links": broken_links,
    "names": unknown_names,
    "samples": uncompilable_samples,
    "headers": undocumented_functions,
}

if __name__ == "__main__":
    faults = list(CHECKS[sys.argv[1]](*sys.argv[2:]))
    sys.exit("\n".join(faults) or 0)

"""Reads the declarations of the public headers, which keep to a small and regular part of C."""

import re
from dataclasses import dataclass, field
from pathlib import Path

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
FUNCTION = re.compile(r"^TY_API (?:TY_CHECKED )?([\w *]+?)\bty_(\w+)\(([^()]*)\);", re.MULTILINE)
STRUCT = re.compile(r"typedef struct (ty_\w+_options) \{(.*?)\}", re.DOTALL)
ENUM = re.compile(r"typedef enum (ty_\w+) \{(.*?)\}", re.DOTALL)
OPAQUE = re.compile(r"typedef struct (ty_\w+) \1;")
DECLARATION = re.compile(r"(.*?)(\w+)(\[\d+\])?")


@dataclass(frozen=True)
class Variable:
    type: str  # as written, such as "const char *" or "ty_tensor *[2]"
    name: str


@dataclass(frozen=True)
class Function:
    result: str
    name: str  # without "ty_"
    parameters: list[Variable]


@dataclass
class Interface:
    functions: list[Function] = field(default_factory=list)
    options: dict[str, list[Variable]] = field(default_factory=dict)
    enums: dict[str, list[str]] = field(default_factory=dict)
    objects: list[str] = field(default_factory=list)


def read_variable(text: str) -> Variable:
    match = DECLARATION.fullmatch(" ".join(text.split()))
    if not match:
        raise ValueError(f"cannot read the declaration {text!r}")
    return Variable(match[1].strip() + (match[3] or ""), match[2])


def read_fields(body: str) -> list[Variable]:
    fields = []
    for statement in body.split(";")[:-1]:
        first, *others = statement.split(",")
        variable = read_variable(first)
        base = variable.type.rstrip(" *")
        fields += [variable, *(read_variable(f"{base} {other}") for other in others)]
    return fields


def read_interface(folder: Path, extensions: list[Path]) -> Interface:
    """All that tarry.h includes and the extensions' headers, but for functions that spell out a function pointer."""
    names = re.findall(r"#include <tarry/(.+)>", (folder / "tarry.h").read_text(encoding="utf-8"))
    paths = [*(folder / name for name in names), *extensions]
    text = COMMENT.sub("", "\n".join(path.read_text(encoding="utf-8") for path in paths))
    interface = Interface()
    for result, name, parameters in FUNCTION.findall(text):
        variables = [] if parameters == "void" else [read_variable(p) for p in parameters.split(",")]
        interface.functions.append(Function(result.strip(), name, variables))
    interface.options = {name: read_fields(body) for name, body in STRUCT.findall(text) if "(" not in body}
    interface.enums = {name: re.findall(r"\bTY_(\w+) =", body) for name, body in ENUM.findall(text)}
    freed = {f"ty_{function.name.removesuffix('_free')}" for function in interface.functions}
    interface.objects = [name for name in OPAQUE.findall(text) if name in freed]
    return interface

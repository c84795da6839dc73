"""The names that a piece of Python code mentions, and how it uses each."""

from __future__ import annotations

import dis
import enum
import functools
import types
from collections.abc import Sequence
from typing import NamedTuple


class Use(enum.Flag):
    NONE = 0
    READ = enum.auto()
    CALLED = enum.auto()  # as a method: optimizer.step() does not read the number trainer.step
    ASSIGNED = enum.auto()
    OVERWRITTEN = enum.auto()  # assigned other than by += or -=
    # The next two do not let the old value reach the code's results.
    COUNTED = enum.auto()  # n += 1, self.n += k, n["key"] += k
    APPENDED = enum.auto()  # log.append(x)


class Names(NamedTuple):
    variables: dict[str, Use]  # globals, and the variables of enclosing functions
    attributes: dict[str, Use]


DUPLICATES = ("COPY", "DUP_TOP", "DUP_TOP_TWO")
CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR")
VARIABLES = ("LOAD_GLOBAL", "LOAD_DEREF", "STORE_GLOBAL", "STORE_DEREF")


def use_of_load(before: dis.Instruction, load: dis.Instruction, after: Sequence[dis.Instruction]) -> Use:
    """An augmented assignment duplicates the owner of an attribute, or a container and its key, before it loads."""
    opnames = [instruction.opname for instruction in after] + [""] * 3
    if load.opname == "LOAD_METHOD" or (load.opname == "LOAD_ATTR" and "NULL|self" in load.argrepr):
        return Use.CALLED
    if opnames[0] in ATTRIBUTES and after[0].argval in ("append", "extend"):
        return Use.APPENDED
    of_attribute = load.opname in ATTRIBUTES and before.opname in DUPLICATES
    of_item = opnames[0] in CONSTANTS and opnames[1] in DUPLICATES
    of_variable = opnames[0] in CONSTANTS and opnames[2] in VARIABLES[2:] and after[2].argval == load.argval
    return Use.COUNTED if of_attribute or of_item or of_variable else Use.READ


def use_of_store(before: Sequence[dis.Instruction]) -> Use:
    """In `a.n += k`, one instruction that reorders the stack comes between the addition and the store."""
    adds = before[0].opname in ("INPLACE_ADD", "INPLACE_SUBTRACT") or before[0].argrepr in ("+=", "-=")
    return Use.ASSIGNED if adds and before[1].opname in ("SWAP", "ROT_TWO") else Use.ASSIGNED | Use.OVERWRITTEN


def merge(uses: dict[str, Use], more: dict[str, Use]) -> None:
    for name, use in more.items():
        uses[name] = uses.get(name, Use.NONE) | use


@functools.lru_cache(maxsize=4096)
def names_in(code: types.CodeType) -> Names:
    """Those of the functions inside it are included. A string may be an attribute's name, as in hasattr(self, "h")."""
    names = Names({}, {})
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for i, instruction in enumerate(instructions):
        if instruction.opname in ATTRIBUTES + VARIABLES:
            if instruction.opname.startswith("LOAD"):
                use = use_of_load(instructions[i - 1], instruction, instructions[i + 1 : i + 4])
            else:
                use = use_of_store([instructions[i - 2], instructions[i - 1]])
            merge(names.attributes if instruction.opname in ATTRIBUTES else names.variables, {instruction.argval: use})
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            merge(names.variables, names_in(constant).variables)
            merge(names.attributes, names_in(constant).attributes)
        elif isinstance(constant, str) and names.variables.keys() & {"getattr", "hasattr"}:
            merge(names.attributes, {constant: Use.READ})
    return names

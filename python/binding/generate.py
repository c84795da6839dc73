"""Writes the C wrappers of tarry._C, and their type stub, from the public headers.

ty_NAME becomes _C.NAME, by rules that go by the C types alone. So the compiler checks every wrapper against its
prototype, mypy checks the package against the same prototypes, and a new C function needs no work here. A function with
a type that has no rule is left out; module.c has the few of those that the package needs.
"""

import argparse
import keyword
import re
from dataclasses import dataclass, field
from pathlib import Path

from headers import Function, Interface, Variable, read_interface

# The binding owns the scopes and the references, and itself makes tensors of Python's numbers.
OWNERSHIP = re.compile(r"scope_\w+|(\w+_)?(retain|release|free)|keep|module_adopt|float|int|bool")
# These make the object that they return. Any other function lends it.
MAKES_OBJECT = re.compile(r"\w+_(new|open|load|init|create)|profile_start|function_module")
# An integer is a size, which may be dynamic, unless it has one of these names or is kept beyond the call. Those
# specialise a dynamic size, through its __index__.
NO_SIZE = re.compile(r"axes\w*|ids?|max_length|order|low|high|bytes|num_\w+|\w+_(idx|index|override)")
TAKES_NO_SIZES = re.compile(r"\w+_new|function_\w+|from_data|reserve|truncate|rot90|diff|(ty_)?(growable|wrap|onnx)\w*")
SIZES = {"int64_t": "sym", "ty_dims": "sym_dims", "const int64_t *": "syms"}
# The results of sizes.h, with their failures.
SIZE_RESULTS = {"int64_t": ("sym", "int"), "int": ("answer", "bool")}
# A list has its length in the next size_t, which Python does not pass.
LISTS = {
    "ty_tensor *const *": ("tensors", "Sequence[Operand]"),
    "const char *const *": ("strings", "Sequence[str | bytes]"),
    "const int64_t *": ("integers", "Sequence[int]"),
    "const ty_index_item *": ("index_items", "Sequence[object]"),
    "const ty_metadata *": ("metadata", "Sequence[tuple[str, str]]"),
    "const void *": ("readable", "object"),
    "void *": ("writable", "object"),
    "char *": ("writable", "object"),
}
# Text may have NULs in it, so it comes with a length: as bytes from Python, and as a str to it.
TEXT, TEXT_LENGTH = Variable("const char *", "text"), Variable("size_t *", "length")
# A C type, the suffix of its take_ and give_ functions, and its Python type as an argument and as a result.
VALUES = {
    "ty_tensor *": ("tensor", "Operand | None", "Tensor"),
    "ty_dims": ("dims", "int | Sequence[int] | None", "tuple[int, ...]"),
    "ty_dtype": ("dtype", "dtype", "dtype"),
    "char *": ("string", "str | PathLike[str] | None", "str"),
    "bool": ("bool", "bool", "bool"),
    "double": ("double", "float", "float"),
    "int": ("int", "int", "int"),
    "int64_t": ("int64", "int", "int"),
    "uint64_t": ("uint64", "int", "int"),
    "size_t": ("size", "int", "int"),
}


class NoRuleError(Exception):
    """A declaration has a type that cannot be translated."""


@dataclass
class Wrapper:
    """The parts of one wrapper, gathered parameter by parameter."""

    takes: list[str] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # for results; they come after the takes, which give their sizes
    passed: list[str] = field(default_factory=list)
    settles: list[str] = field(default_factory=list)
    gives: list[str] = field(default_factory=list)
    signature: list[str] = field(default_factory=list)
    returns: list[str] = field(default_factory=list)


def class_name(c_name: str) -> str:
    return c_name.removeprefix("ty_").title().replace("_", "")


class Translator:
    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self.options: dict[str, tuple[str, str]] = {}  # the C and the stub of each struct that is used
        self.length_is_due = False

    def take(self, c_type: str, source: str) -> tuple[str, str]:
        """The C expression that converts a Python object, and the object's Python type."""
        bare = c_type.removeprefix("const ")
        pointee = bare.removesuffix(" *")
        if c_type in LISTS:
            self.length_is_due = True
            return f"take_{LISTS[c_type][0]}(f, {source})", LISTS[c_type][1]
        if bare in VALUES:
            return f"take_{VALUES[bare][0]}(f, {source})", VALUES[bare][1]
        if bare in self.interface.enums:
            return f"({bare})take_int(f, {source})", "int"
        if pointee in self.interface.objects:
            return f'take_object(f, {source}, "{pointee}")', f"{class_name(pointee)} | None"
        if pointee in self.interface.options:
            self.options[pointee] = self.translate_options(pointee)
            return f"take_{pointee}(f, {source})", f"{class_name(pointee)} | None"
        raise NoRuleError(c_type)

    def take_variable(self, owner: str, variable: Variable, source: str) -> tuple[str, str]:
        """The same for a function's parameter or a struct's member."""
        expression, annotation = self.take("const void *" if variable == TEXT else variable.type, source)
        if variable.type in SIZES and not NO_SIZE.fullmatch(variable.name) and not TAKES_NO_SIZES.fullmatch(owner):
            expression = f"take_{SIZES[variable.type]}(f, {source})"
        return expression, annotation

    def give(self, c_type: str, value: str) -> tuple[str, str]:
        """The C expression that converts a result, and the result's Python type."""
        bare = c_type.removeprefix("const ")
        if bare in self.interface.enums and bare not in VALUES:
            return f"give_int(f, (int){value})", "int"
        if bare in VALUES:
            return f"give_{VALUES[bare][0]}(f, {value})", VALUES[bare][2]
        raise NoRuleError(c_type)

    def is_length(self, variable: Variable) -> bool:
        due = self.length_is_due and variable.type == "size_t"
        self.length_is_due &= not due
        return due

    def translate_options(self, name: str) -> tuple[str, str]:
        """Options are a dict, whose missing keys keep the defaults."""
        lines = [
            f"static const {name} *take_{name}(frame *f, PyObject *given) {{",
            f"    {name} *options = frame_options(f, given, sizeof *options);",
            "    if (!options) return NULL;",
            f"    *options = {name.removesuffix('options')}defaults();",
            "    PyObject *value = NULL;",
        ]
        stub = [f"class {class_name(name)}(TypedDict, total=False):"]
        for member in self.interface.options[name][1:]:
            if self.is_length(member):
                lines.append(f"    options->{member.name} = take_length(f);")
                continue
            expression, annotation = self.take_variable(name, member, "value")
            lookup = f'(value = PyDict_GetItemString(given, "{member.name}"))'
            lines.append(f"    if ({lookup}) options->{member.name} = {expression};")
            stub.append(f"    {member.name}: {annotation}")
        return "\n".join([*lines, "    return options;", "}\n"]), "\n".join(stub) + "\n"

    def add_output(self, w: Wrapper, function: Function, parameter: Variable) -> bool:
        """Adds the parameter if it is a place for a result."""
        name, pointee = f"{parameter.name}_", parameter.type.removesuffix("*").strip()
        sizes = [f"{p.name}_" for p in function.parameters if p.type == "size_t"]
        fixed = re.fullmatch(r"ty_tensor \*\[(\d+)\]", parameter.type)
        if fixed or (parameter == Variable("ty_tensor **", "out") and sizes):
            count = fixed[1] if fixed else sizes[-1]
            w.places.append(f"ty_tensor **{name} = frame_allocate(f, {count}, sizeof(ty_tensor *));")
            w.passed.append(name)
            if function.name != "call":  # which has read its inputs when it returns
                w.settles.append(f"frame_settle(f, {name}, {count});")
            w.gives.append(f"give_tensors(f, {name}, {count})")
            w.returns.append("tuple[Tensor, ...]")
            return True
        if parameter.type in LISTS or not parameter.type.endswith("*") or parameter.name == "out":
            return False
        if pointee not in VALUES and pointee not in self.interface.enums:
            return False
        expression, annotation = self.give(pointee, name)
        w.places.append(f"{pointee} {name} = {{0}};")
        w.passed.append(f"&{name}")
        w.gives.append(expression)
        w.returns.append(annotation)
        return True

    def add_input(self, w: Wrapper, function: Function, parameter: Variable) -> None:
        if parameter.name == "user":
            raise NoRuleError("a callback's data")
        if self.is_length(parameter):
            expression = "take_length(f)"
        else:
            expression, annotation = self.take_variable(function.name, parameter, f"arguments[{len(w.signature)}]")
            w.signature.append(f"{parameter.name}{'_' * keyword.iskeyword(parameter.name)}: {annotation}")
        w.takes.append(f"{parameter.type} {parameter.name}_ = {expression};")
        w.passed.append(f"{parameter.name}_")

    def add_result(self, w: Wrapper, function: Function) -> None:
        pointee = function.result.removesuffix(" *")
        if pointee in self.interface.objects:
            owned = "result" if MAKES_OBJECT.fullmatch(function.name) else f"{pointee}_retain(result)"
            if owned != "result" and not any(f"ty_{f.name}" == f"{pointee}_retain" for f in self.interface.functions):
                raise NoRuleError("a lent object that cannot be retained")
            expression, annotation = f'give_object(f, {owned}, "{pointee}", free_{pointee})', class_name(pointee)
        elif function.result == TEXT.type and TEXT_LENGTH in function.parameters:
            w.gives.pop()
            w.returns.pop()
            expression, annotation = "give_text(f, result, length_)", "str"
        elif function.name.startswith("sym_") and function.result in SIZE_RESULTS:
            suffix, annotation = SIZE_RESULTS[function.result]
            expression = f"give_{suffix}(f, result)"
        else:
            expression, annotation = self.give(function.result, "result")
        w.gives.insert(0, expression)
        w.returns.insert(0, annotation)
        if function.result == "ty_tensor *":
            w.settles.append("frame_settle(f, &result, 1);")

    def translate(self, function: Function) -> tuple[str, str]:
        w = Wrapper()
        self.length_is_due = False
        for parameter in function.parameters:
            if not self.add_output(w, function, parameter):
                self.add_input(w, function, parameter)
        if self.length_is_due:
            raise NoRuleError("a list without a length")
        if function.result not in ("void", "ty_status"):
            self.add_result(w, function)
        elif function.parameters and function.parameters[0].type == "ty_tensor *" and not w.gives:
            w.settles.append(f"frame_settle(f, &{w.passed[0]}, 1);")
        return write_wrapper(function, w), write_signature(function, w)


def write_wrapper(function: Function, w: Wrapper) -> str:
    call = f"ty_{function.name}({', '.join(w.passed)});"
    # Closing a scope restores the grad mode, so a function that has nothing to do with tensors gets none.
    scoped = any("ty_tensor" in t or "_options" in t for t in [function.result, *(p.type for p in function.parameters)])
    # Only a function that can fail can run kernels, or wait.
    slow = function.result == "ty_status" or function.result.endswith("*")
    results = ", ".join(w.gives)
    value = "Py_NewRef(Py_None)" if not w.gives else results
    if len(w.gives) > 1:
        value = f'Py_BuildValue("({"N" * len(w.gives)})", {results})'
    if function.result == "ty_status":
        value = f"result == TY_OK ? {value} : give_failure(f)"
    lines = [
        f'frame *f = &(frame){{.name = "{function.name}", .scoped = {str(scoped).lower()}}};',
        f"if (!frame_open(f, count, {len(w.signature)})) return NULL;",
        *w.takes,
        *w.places,
        "if (f->failed) return frame_close(f, NULL);",
        *["frame_release_gil(f);"] * slow,
        call if function.result == "void" else f"{function.result} result = {call}",
        *(f"if (result == TY_OK) {s}" if function.result == "ty_status" else s for s in w.settles),
        *["frame_acquire_gil(f);"] * slow,
        f"return frame_close(f, {value});",
    ]
    return f"WRAPPER({function.name}) {{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def write_signature(function: Function, w: Wrapper) -> str:
    returns = f"tuple[{', '.join(w.returns)}]" if len(w.returns) > 1 else "".join(w.returns) or "None"
    return f"def {function.name}({', '.join([*w.signature, '/'] if w.signature else [])}) -> {returns}: ..."


def generate(interface: Interface) -> tuple[list[str], list[str]]:
    translator = Translator(interface)
    wrappers, left_out = {}, []
    for function in interface.functions:
        try:
            if not OWNERSHIP.fullmatch(function.name):
                wrappers[function.name] = translator.translate(function)
        except NoRuleError as reason:
            left_out.append(f"/* ty_{function.name} is left out, for {reason}. */")
    constants = [name for names in interface.enums.values() for name in names]
    source = [
        '#include "frame.h"\n',
        *left_out,
        *(f"OBJECT_DESTRUCTOR({name})" for name in interface.objects),
        *(c for c, _ in [*translator.options.values(), *wrappers.values()]),
        "PyMethodDef generated_functions[] = {",
        *(f"    WRAPPER_ENTRY({name})," for name in wrappers),
        "    {0},\n};\n\nconst constant generated_constants[] = {",
        *(f'    {{"{name}", TY_{name}}},' for name in constants),
        "    {0},\n};",
    ]
    stub = [
        *(f"{name}: Final[int]" for name in constants),
        *(f"class {class_name(name)}: ..." for name in interface.objects),
        *(python for _, python in [*translator.options.values(), *wrappers.values()]),
    ]
    return source, stub


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("headers", "source", "stub"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--extension", type=Path, action="append", default=[], help="a header of one")
    arguments = parser.parse_args()
    source, stub = generate(read_interface(arguments.headers, arguments.extension))
    source[1:1] = [f"#include <tarry/{header.name}>" for header in arguments.extension]
    by_hand = Path(__file__).with_name("module.pyi.in").read_text(encoding="utf-8")
    arguments.source.write_text("\n".join([*source, ""]), encoding="utf-8")
    arguments.stub.write_text("\n".join([by_hand, *stub, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()

"""Transforms of functions, as in torch.func. They nest in each other, and in and around compiled functions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _C, _tracing
from ._nests import Layout, put_together, take_apart
from ._tensor import Tensor

if TYPE_CHECKING:
    from .nn import Module

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]

Function = Callable[..., Any]
Positions = int | tuple[int, ...]

MAX_OUTPUTS = 4096
RANDOMNESS = ("error", "same", "different")


def _run(function: Function, *arguments: Any, **keywords: Any) -> Any:
    _tracing.current.transforms += 1
    try:
        return function(*arguments, **keywords)
    finally:
        _tracing.current.transforms -= 1


def _take_tensors(name: str, what: str, nest: Any) -> tuple[list[Tensor], Layout]:
    """Of a nest that must hold tensors alone."""
    leaves: list[Any] = []
    layout = take_apart(nest, leaves)
    layouts = [layout]
    for each in layouts:
        layouts += each.children or ()
        if each.children is None and each.kind is not Tensor:
            raise ValueError(f"{name}: {what} must be tensors, not {each.kind.__name__}")
    return leaves, layout


def _map_axes(what: str, nest: Any, dims: Any, replace: Callable[[Any, int], Any]) -> Any:
    """The nest with replace(tensor, dim) for each tensor that has a dim. One dim stands for all that is beneath it."""
    if dims is None:
        return nest
    if isinstance(dims, int):
        leaves, layout = _take_tensors("vmap", f"{what} that are mapped", nest)
        return put_together(layout, (replace(x, dims) for x in leaves))
    if isinstance(dims, dict) and isinstance(nest, dict) and dims.keys() == nest.keys():
        return type(nest)((key, _map_axes(what, item, dims[key], replace)) for key, item in nest.items())
    if isinstance(dims, tuple | list) and isinstance(nest, tuple | list) and len(dims) == len(nest):
        items = [_map_axes(what, item, dim, replace) for item, dim in zip(nest, dims, strict=True)]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    raise ValueError(f"vmap: the dims {dims!r} do not have the structure of the {what}")


def _mapped(what: str, nest: Any, dims: Any) -> list[tuple[Tensor, int]]:
    found: list[tuple[Tensor, int]] = []
    _map_axes(what, nest, dims, lambda x, dim: found.append((x, dim)))
    return found


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: Literal["error", "same", "different"] = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """A function that gives what `func` does for each sample along `in_dims` of its arguments, stacked on `out_dims`.

    An argument whose dim is None goes whole to every sample, and so do keywords. With a chunk_size, `func` runs once
    for each so many samples.
    """
    if randomness not in RANDOMNESS:
        raise ValueError(f"vmap: randomness must be one of {RANDOMNESS}, not {randomness!r}")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"vmap: chunk_size must be positive, not {chunk_size}")
    if chunk_size is not None and randomness == "same":
        raise ValueError("vmap: chunks cannot share the same random numbers; leave chunk_size out")

    @functools.wraps(func, updated=())
    def mapped(*arguments: Any, **keywords: Any) -> Any:
        returned: Any = None

        def dims_of_results() -> Any:
            is_wrapped = isinstance(returned, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1
            return out_dims[0] if is_wrapped else out_dims

        def body(samples: tuple[Tensor, ...]) -> list[Tensor]:
            nonlocal returned
            given = iter(samples)
            returned = _run(func, *_map_axes("inputs", arguments, in_dims, lambda *_: next(given)), **keywords)
            return [y for y, _ in _mapped("outputs", returned, dims_of_results())]

        pairs = _mapped("inputs", arguments, in_dims)
        if not pairs:
            raise ValueError("vmap: no input is mapped")
        inputs, axes, kind = [x for x, _ in pairs], [dim for _, dim in pairs], RANDOMNESS.index(randomness)
        chunks = [inputs] if chunk_size is None else zip(*(x.split(chunk_size, dim) for x, dim in pairs), strict=True)
        parts = [_C.vmap(body, chunk, axes, kind, MAX_OUTPUTS) for chunk in chunks]
        stacked = iter(parts[0] if len(parts) == 1 else [_C.cat(each, 0) for each in zip(*parts, strict=True)])
        return _map_axes("outputs", returned, dims_of_results(), lambda _, dim: next(stacked).movedim(0, dim))

    return mapped


class _Body:
    """A function of some of its arguments, on flat lists. Its outputs are those to differentiate, and then the aux."""

    def __init__(self, name: str, function: Function, primals: Any, has_aux: bool) -> None:
        self.name, self.function, self.has_aux = name, function, has_aux
        self.inputs, self.layout = _take_tensors(name, "the inputs to differentiate by", primals)

    def __call__(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        returned = _run(self.function, self.like_inputs(inputs))
        if self.has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
            raise TypeError(f"{self.name}: with has_aux, the function must give a pair, (output, aux)")
        output, aux = returned if self.has_aux else (returned, None)
        outputs, self.output_layout = _take_tensors(self.name, "the outputs", output)
        self.shapes = [y.shape for y in outputs]
        self.aux_layout = take_apart(aux, outputs)
        return outputs

    def like_inputs(self, tensors: Sequence[Any]) -> Any:
        return put_together(self.layout, iter(tensors))

    def like_outputs(self, tensors: Sequence[Any]) -> Any:
        return put_together(self.output_layout, iter(tensors))

    def aux(self, outputs: Sequence[Tensor]) -> tuple[Any, ...]:
        """In a tuple, which is empty without has_aux."""
        return (put_together(self.aux_layout, iter(outputs[len(self.shapes) :])),) if self.has_aux else ()


def _partial_body(
    name: str, func: Function, argnums: Positions, arguments: Sequence[Any], keywords: dict[str, Any], has_aux: bool
) -> _Body:
    positions = (argnums,) if isinstance(argnums, int) else argnums
    count = len(arguments)
    if not all(-count <= i < count for i in positions) or not 0 < len(positions) == len({i % count for i in positions}):
        raise ValueError(f"{name}: argnums is {argnums}, but must name some of the {count} arguments, each once")

    def function(chosen: Any) -> Any:
        given = list(arguments)
        for position, value in zip(positions, (chosen,) if isinstance(argnums, int) else chosen, strict=True):
            given[position] = value
        return func(*given, **keywords)

    primals = tuple(arguments[i] for i in positions)
    return _Body(name, function, primals[0] if isinstance(argnums, int) else primals, has_aux)


def _matching(name: str, what: str, nest: Any, layout: Layout) -> list[Tensor]:
    """The tensors of a nest with the structure of `layout`, in its order."""
    if layout.children is None:
        if isinstance(nest, Tensor):
            return [nest]
    elif isinstance(nest, dict if layout.content is not None else tuple | list) and len(nest) == len(layout.children):
        keys: Any = range(len(nest)) if layout.content is None else layout.content
        if layout.content is None or set(keys) == set(nest):
            pairs = zip(keys, layout.children, strict=True)
            return [x for key, child in pairs for x in _matching(name, what, nest[key], child)]
    raise ValueError(f"{name}: {what}")


def jvp(func: Function, primals: tuple[Any, ...], tangents: tuple[Any, ...], *, has_aux: bool = False) -> Any:
    """func(*primals), and how it changes as they move along the tangents."""
    if not isinstance(primals, tuple):
        raise TypeError(f"jvp: the primals must be a tuple, not {type(primals).__name__}")
    body = _Body("jvp", lambda given: func(*given), primals, has_aux)
    seeds = _matching("jvp", "the tangents must have the structure of the primals", tangents, body.layout)
    outputs, found = _C.jvp(body, body.inputs, seeds, MAX_OUTPUTS)
    return body.like_outputs(outputs), body.like_outputs(found), *body.aux(outputs)


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """func(*primals), and a function from gradients at that to a tuple of those at the primals."""
    body = _Body("vjp", lambda given: func(*given), primals, has_aux)
    outputs, pullback = _C.vjp(body, body.inputs, MAX_OUTPUTS)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        seeds = _matching("vjp", "the cotangents must have the structure of the output", cotangents, body.output_layout)
        found = _C.pullback_call(pullback, seeds, len(body.inputs))
        return body.like_inputs([g.detach() for g in found] if create_graph is False else found)

    return body.like_outputs(outputs), pull_back, *body.aux(outputs)


def grad_and_value(func: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of func's one element by those arguments, and what func gives."""

    @functools.wraps(func, updated=())
    def both(*arguments: Any, **keywords: Any) -> Any:
        body = _partial_body("grad", func, argnums, arguments, keywords, has_aux)
        outputs, found = _C.value_and_grad(body, body.inputs, MAX_OUTPUTS)
        if body.output_layout.children is not None:
            raise TypeError("grad: the function must give one tensor; has_aux lets it give more")
        return body.like_inputs(found), (outputs[0], *body.aux(outputs)) if has_aux else outputs[0]

    return both


def grad(func: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of func's one element by those arguments; and the aux, if it has one."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def gradient(*arguments: Any, **keywords: Any) -> Any:
        found, value = both(*arguments, **keywords)
        return (found, value[1]) if has_aux else found

    return gradient


def _jacobian(name: str, derive: Function, func: Function, argnums: Positions, has_aux: bool) -> Function:
    """The library differentiates one output, so several are joined, and their Jacobians split."""

    @functools.wraps(func, updated=())
    def jacobian(*arguments: Any, **keywords: Any) -> Any:
        body = _partial_body(name, func, argnums, arguments, keywords, has_aux)

        def joined(inputs: tuple[Tensor, ...]) -> list[Tensor]:
            outputs = body(inputs)
            return [_C.cat([y.flatten() for y in outputs[: len(body.shapes)]], 0), *outputs]

        outputs, found = derive(joined, body.inputs, MAX_OUTPUTS)
        counts = [y.numel() for y in outputs[1 : 1 + len(body.shapes)]]
        blocks = [
            body.like_inputs([j.narrow(0, start, count).reshape((*shape, *j.shape[1:])) for j in found])
            for start, count, shape in zip(itertools.accumulate([0, *counts]), counts, body.shapes, strict=False)
        ]
        return (body.like_outputs(blocks), *body.aux(outputs[1:])) if has_aux else body.like_outputs(blocks)

    return jacobian


def jacrev(func: Function, argnums: Positions = 0, *, has_aux: bool = False) -> Function:
    """A function that gives func's Jacobian by those arguments, in reverse mode: for few outputs."""
    return _jacobian("jacrev", _C.jacrev, func, argnums, has_aux)


def jacfwd(func: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The same in forward mode: for few inputs."""
    return _jacobian("jacfwd", _C.jacfwd, func, argnums, has_aux)


def hessian(func: Function, argnums: Positions = 0) -> Function:
    """A function that gives func's second derivatives by those arguments."""
    return jacfwd(jacrev(func, argnums), argnums)


def _places(module: Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    """The path, the registry and the key of each parameter and buffer."""
    for prefix, owner in module.named_modules(remove_duplicate=False):
        for registry in (owner._parameters, owner._buffers):
            yield from ((f"{prefix}.{key}" if prefix else key, registry, key) for key in registry)


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls the module with these tensors in place of its own, which it gets back afterwards."""
    dicts = parameter_and_buffer_dicts
    pairs = [pair for each in ([dicts] if isinstance(dicts, Mapping) else dicts) for pair in each.items()]
    values = dict(pairs)
    if len(values) < len(pairs):
        raise ValueError("functional_call: a name is in several of the dicts")
    places = [(path, registry, key, registry[key]) for path, registry, key in _places(module)]
    unknown = values.keys() - {path for path, *_ in places}
    tied: dict[int, Tensor] = {}
    for path, _, _, own in places:
        if (
            tie_weights
            and own is not None
            and path in values
            and tied.setdefault(id(own), values[path]) is not values[path]
        ):
            raise ValueError(f"functional_call: {path} is tied to another tensor, but is given a different value")
    missing = [path for path, _, _, own in places if own is not None and path not in values and id(own) not in tied]
    if strict and (unknown or missing):
        raise RuntimeError(f"functional_call: the keys {sorted(unknown)} are unexpected, and {missing} are missing")
    try:
        for path, registry, key, own in places:
            if path in values or id(own) in tied:
                registry[key] = values[path] if path in values else tied[id(own)]
        return _run(module, *(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for _, registry, key, own in places:
            registry[key] = own


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of models of one kind, stacked, for vmap over functional_call."""

    def stacked(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        joined = {name: _C.stack([state[name] for state in states], 0) for name in states[0]}
        return {name: x.detach().clone().requires_grad_(x.requires_grad) for name, x in joined.items()}

    if not models:
        raise ValueError("stack_module_state: there are no models")
    return stacked([dict(m.named_parameters()) for m in models]), stacked([dict(m.named_buffers()) for m in models])

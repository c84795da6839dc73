"""Recurrent layers, with PyTorch's names and layouts. They unroll into linear layers and activations."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from .. import _C
from .._base import choose
from .._creation import zeros
from .._derived import require_rank
from .._tensor import Tensor
from ..errors import ShapeError
from . import functional as F
from . import init
from .module import Module, Parameter

State = tuple[Tensor, ...]  # the output comes first
NONLINEARITIES = {"tanh": _C.tanh, "relu": _C.relu}
WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def lstm_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    admit, forget, candidate, emit = (from_input + from_hidden).chunk(4, -1)
    cell = forget.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell


def gru_step(from_input: Tensor, from_hidden: Tensor, state: State) -> State:
    reset, update, candidate = zip(from_input.chunk(3, -1), from_hidden.chunk(3, -1), strict=True)
    fresh = (candidate[0] + _C.add(*reset).sigmoid() * candidate[1]).tanh()
    return (fresh + _C.add(*update).sigmoid() * (state[0] - fresh),)


class Recurrent(Module):
    _gates: ClassVar[int] = 1
    _states: ClassVar[int] = 1
    _rule: ClassVar[Callable[[Tensor, Tensor, State], State] | None] = None  # or else the nonlinearity

    def __init__(self, input_size: int, hidden_size: int, bias: bool, nonlinearity: str) -> None:
        super().__init__()
        choose(NONLINEARITIES, nonlinearity, "nonlinearity")
        self.input_size, self.hidden_size, self.bias, self.nonlinearity = input_size, hidden_size, bias, nonlinearity

    def _add_weights(self, suffix: str, input_size: int, placement: dict[str, Any]) -> None:
        rows = self._gates * self.hidden_size
        shapes = [(rows, input_size), (rows, self.hidden_size), *[(rows,)] * (2 * self.bias)]
        for name, shape in zip(WEIGHTS, shapes, strict=False):
            self.register_parameter(name + suffix, Parameter(zeros(shape, **placement)))

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix, None) for name in WEIGHTS]

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            init.uniform_(parameter, -1 / math.sqrt(self.hidden_size), 1 / math.sqrt(self.hidden_size))

    def _first_state(self, hx: Any, like: Tensor, shape: Sequence[int]) -> State:
        if hx is None:
            return (like.new_zeros(*shape),) * self._states
        state = (hx,) if isinstance(hx, Tensor) else tuple(hx)
        shapes = [tuple(each.shape) for each in state]
        if len(state) != self._states or (not _C.is_tracing() and set(shapes) != {tuple(shape)}):
            raise ShapeError(
                f"{type(self).__name__}: the state has shapes {shapes}, not {[tuple(shape)] * self._states}"
            )
        return state

    def _step(self, from_input: Tensor, state: State, weights: list[Any]) -> State:
        from_hidden, rule = F.linear(state[0], weights[1], weights[3]), type(self)._rule
        if rule is None:
            return (NONLINEARITIES[self.nonlinearity](from_input + from_hidden),)
        return rule(from_input, from_hidden, state)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class RNNCell(Recurrent):
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh", **placement: Any
    ) -> None:
        super().__init__(input_size, hidden_size, bias, nonlinearity)
        self._add_weights("", input_size, placement)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        require_rank(type(self).__name__, input, 1, 2)
        weights, state = self._weights(""), self._first_state(hx, input, [*input.shape[:-1], self.hidden_size])
        state = self._step(F.linear(input, weights[0], weights[2]), state, weights)
        return state if self._states > 1 else state[0]


class LSTMCell(RNNCell):
    _gates, _states, _rule = 4, 2, lstm_step


class GRUCell(RNNCell):
    _gates, _rule = 3, gru_step


class Stack(Recurrent):
    """Layers of cells over a whole sequence, in one direction or in both."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        nonlinearity: str = "tanh",
        **placement: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, nonlinearity)
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        self._directions = ("", "_reverse")[: 1 + bidirectional]
        for layer in range(num_layers):
            for direction in self._directions:
                width = hidden_size * len(self._directions) if layer else input_size
                self._add_weights(f"_l{layer}{direction}", width, placement)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """PyTorch needs this for cuDNN. Here the weights may lie anywhere."""

    def _scan(self, sequence: Tensor, state: State, suffix: str) -> tuple[Tensor, State]:
        """The inputs' share of the gates is one product for the whole sequence."""
        weights, order = self._weights(suffix), -1 if suffix.endswith("_reverse") else 1
        outputs = []
        for from_input in F.linear(sequence, weights[0], weights[2]).unbind(0)[::order]:
            state = self._step(from_input, state, weights)
            outputs.append(state[0])
        return _C.stack(outputs[::order], 0), state

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        require_rank(type(self).__name__, input, 2, 3)
        time_axis = int(self.batch_first and input.ndim == 3)
        sequence = input.transpose(0, time_axis)
        count = self.num_layers * len(self._directions)
        first = self._first_state(hx, input, [count, *sequence.shape[1:-1], self.hidden_size])
        finals: list[State] = []
        for layer in range(self.num_layers):
            sequence = F.dropout(sequence, self.dropout if layer else 0, self.training)
            outputs = []
            for direction in self._directions:
                start = tuple(each[len(finals)] for each in first)
                output, final = self._scan(sequence, start, f"_l{layer}{direction}")
                outputs.append(output)
                finals.append(final)
            sequence = _C.cat(outputs, -1)
        last = tuple(_C.stack(parts, 0) for parts in zip(*finals, strict=True))
        return sequence.transpose(0, time_axis), last if self._states > 1 else last[0]


class RNN(Stack):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *options: Any,
        **named_options: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *options, nonlinearity=nonlinearity, **named_options)


class LSTM(Stack):
    _gates, _states, _rule = 4, 2, lstm_step


class GRU(Stack):
    _gates, _rule = 3, gru_step

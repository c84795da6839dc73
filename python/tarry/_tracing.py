"""What the rest of the package tells the trace that this thread is making."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from .errors import Error


class Mirrored:
    """A Python object that keeps a C object in step with itself, as an optimiser does."""

    def _synchronize(self) -> object:
        """Passes edits on to the C object. The result is another object once earlier traces are out of date."""
        raise NotImplementedError


class Edited(Error):
    """A mirror has edits to pass on, which it cannot do inside a trace."""


class Notes:
    """Of one run of a body."""

    def __init__(self, guards: Any, expects_sizes: bool) -> None:
        self.guards = guards  # the Guards of its variant
        # The program has asked for dynamic extents, by naming axes or by using a growable.
        self.expects_sizes = expects_sizes
        self.sizes: list[Any] = []  # the SymInts that have been made
        self.mirrors: list[Mirrored] = []
        self.deferred: list[tuple[Callable[..., object], tuple[Any, ...]]] = []  # calls to make after each replay
        self.trains = False  # it has run a backward pass, or stepped an optimiser
        self.rescheduled: list[object] = []  # optimisers whose schedulers' steps are among the deferred calls


class Current(threading.local):
    notes: Notes | None = None
    transforms = 0  # of tarry.func, whose functions are running


current = Current()

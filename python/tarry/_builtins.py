"""len and math.sqrt, for the time that a function is traced.

Python's own turn whatever they get into a plain number, which would trace `loss / len(x)` and `1 / math.sqrt(n)` again
for each size. The stand-ins differ only for tensors and traced numbers, so other threads see no change.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from typing import Any

from ._base import Base
from ._symbolic import Computed, Symbolic, as_fraction

plain_len, plain_sqrt = len, math.sqrt
lock = threading.Lock()
users: list[None] = []


@functools.wraps(plain_len)
def traced_len(sized: Any, /) -> int:
    return sized.__len__() if issubclass(type(sized), Base) else plain_len(sized)


@functools.wraps(plain_sqrt)
def traced_sqrt(x: Any, /) -> Any:
    is_traced = issubclass(type(x), Symbolic) and as_fraction(x) is not None and x >= 0
    return Computed(float, plain_sqrt, x) if is_traced else plain_sqrt(x)


@contextlib.contextmanager
def keeping_sizes() -> Iterator[None]:
    with lock:
        users.append(None)
        builtins.len, math.sqrt = traced_len, traced_sqrt
    try:
        yield
    finally:
        with lock:
            users.pop()
            if not users:
                builtins.len, math.sqrt = plain_len, plain_sqrt

"""Where the time goes, kernel by kernel."""

from __future__ import annotations

from typing import NamedTuple

from . import _C
from .io import Path


class KernelTotals(NamedTuple):
    """The sums over the launches of one kernel."""

    name: str
    calls: int
    seconds: float
    flops: float
    bytes: float


class profile:
    """`with tarry.profile() as p:` records the kernels that all threads run, and `print(p)` shows them as a table.

    Ops are lazy, so read their results inside the block.
    """

    _native: _C.Profile | None = None

    def __enter__(self) -> profile:
        self._native = _C.profile_start()
        return self

    def __exit__(self, *exception: object) -> None:
        _C.profile_stop(self._native)

    @property
    def kernels(self) -> list[KernelTotals]:
        """From the slowest down."""
        return [KernelTotals(*_C.profile_at(self._native, i)) for i in range(_C.profile_count(self._native))]

    def __str__(self) -> str:
        text = bytearray(_C.profile_format(self._native, bytearray()) + 1)
        _C.profile_format(self._native, text)
        return text[:-2].decode()

    def export_chrome_trace(self, path: Path) -> None:
        """Writes the launches as JSON, which Perfetto opens."""
        _C.profile_save(self._native, path)

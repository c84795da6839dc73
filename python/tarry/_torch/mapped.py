"""Giving memory of their own to tensors that lie in a safetensors file, as from_pretrained leaves its weights.

In the file's mapping a weight cannot be watched for writes (weights.py), and it may not be aligned. The move shows only
in its address: the mapping is private, its loader never writes to it, and no other tensor or array shares the storage.
"""

from __future__ import annotations

import bisect
import contextlib
import ctypes
import mmap
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path

import torch

from .. import _C

# By the identity of each storage that has moved, the one that now holds its place in the file. That stays mapped, since
# an op on another thread may still be reading it.
left_behind: dict[int, torch.UntypedStorage] = {}
lock = threading.Lock()


def is_alone_on_foreign_memory(x: torch.Tensor) -> bool:
    storage = x.untyped_storage()  # which is one of the two users
    return x.is_cpu and not storage.resizable() and torch._C._storage_Use_Count(storage._cdata) == 2


def lies_in_safetensors(x: torch.Tensor, mappings: list[bytes]) -> bool:
    """A line of /proc/self/maps is `start-end permissions offset device inode path`. The file's JSON is at byte 8."""
    after = bisect.bisect(mappings, x.const_data_ptr(), key=lambda line: int(line.partition(b"-")[0], 16))
    _, permissions, _, _, _, *path = mappings[after - 1].split(maxsplit=5)
    if permissions.endswith(b"p") and path and path[0].startswith(b"/"):
        with contextlib.suppress(OSError), open(path[0], "rb") as file:
            return file.read(9)[8:] == b"{"
    return False


def drop_pages(storage: torch.UntypedStorage) -> None:
    """Those that it does not share with its neighbours."""
    start = storage.data_ptr() + -storage.data_ptr() % mmap.PAGESIZE
    length = (storage.data_ptr() + storage.nbytes() - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if length > 0:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def move(storage: torch.UntypedStorage) -> None:
    other = left_behind[storage._cdata] = storage.clone()
    weakref.finalize(storage, left_behind.pop, storage._cdata).atexit = False
    storage._swap_data_ptr_(other)
    drop_pages(other)


def move_out_of_files(tensors: Iterable[torch.Tensor]) -> None:
    """Within the bound on what is kept, since a model that is mapped may be larger than the memory."""
    with lock, contextlib.suppress(OSError):
        candidates = [x for x in tensors if is_alone_on_foreign_memory(x)]
        mappings = Path("/proc/self/maps").read_bytes().splitlines() if candidates else []
        room = _C.get_kept_limit() - sum(each.nbytes() for each in list(left_behind.values()))
        for x in candidates:
            storage = x.untyped_storage()
            if 0 < storage.nbytes() <= room and lies_in_safetensors(x, mappings):
                room -= storage.nbytes()
                move(storage)

"""What PyTorch programs ask about their GPU."""

from . import _C, _settings

synchronize, empty_cache = _C.synchronize, _C.empty_cache


def is_available() -> bool:
    return _settings.is_available("cuda")


def manual_seed(seed: int) -> None:
    """One generator serves every backend, so this is tarry.manual_seed."""
    _C.manual_seed(seed)


manual_seed_all = manual_seed

"""The question that PyTorch programs ask before they choose a device."""

from . import _settings


def is_available() -> bool:
    return _settings.is_available("cuda")

"""Helpers, as in torch.utils."""

from . import checkpoint, data

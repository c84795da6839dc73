"""The nodes of a graph that share their source's memory, or write to it."""

from __future__ import annotations

import operator

import torch
from torch.fx import Node


def is_view(node: Node) -> bool:
    return bool(getattr(node.target, "is_view", False)) or node.target is torch.ops.aten._unsafe_view.default


def is_write(node: Node) -> bool:
    return node.target is torch.ops.aten.copy_.default


def base_of(node: Node) -> Node:
    while is_view(node) or node.target is operator.getitem:
        node = node.args[0]
    return node

"""PyTorch's op database through tarry.from_torch, which meets other overloads than the backend does. The settings are
those of test_backend_ops.py."""

import torch
from test_backend_ops import AGREES, DYNAMIC, LACKS, UNTRACEABLE, WRONG, check_database, difference, in_double, is_size
from torch.utils import _pytree

import tarry


class Call(torch.nn.Module):
    """An op as a module of its sample's tensors."""

    def __init__(self, op, sample):
        super().__init__()
        self.op, (self.leaves, self.layout) = op, _pytree.tree_flatten(sample, is_leaf=is_size)

    def inputs(self):
        return [x.detach().clone(memory_format=torch.contiguous_format) for x in self.leaves if torch.is_tensor(x)]

    def forward(self, tensors):
        given = iter(tensors)
        arguments, keywords = self.layout.unflatten([next(given) if torch.is_tensor(x) else x for x in self.leaves])
        return [y for y in _pytree.tree_leaves(self.op(*arguments, **keywords)) if torch.is_tensor(y)]


def judge(op, fresh_sample):
    call = Call(op.op, fresh_sample())
    axes = ([[torch.export.Dim.AUTO] * x.ndim for x in call.inputs()],) if DYNAMIC else None
    try:
        expected, program = call(call.inputs()), torch.export.export(call, (call.inputs(),), dynamic_shapes=axes)
        program.module()(call.inputs())  # its own assertions may be wrong
    except Exception as error:
        return UNTRACEABLE, str(error).partition("\n")[0]
    if not expected or any(x.is_complex() or x.layout != torch.strided for x in call.inputs()):
        return UNTRACEABLE, "it has no tensors of reals"
    try:
        results = _pytree.tree_leaves(tarry.from_torch(program)(*map(tarry.from_dlpack, call.inputs())))
    except NotImplementedError as error:
        return LACKS, str(error)
    except Exception as error:
        return WRONG, f"{type(error).__name__}: {error}"
    ours = [torch.from_dlpack(y) for y in results]
    fault = difference(op.name, [ours], [expected], lambda: [call(in_double(call.inputs()))])
    return WRONG if fault else AGREES, fault


def test_nine_in_ten_agree_and_none_is_wrong():
    check_database(judge, 4)

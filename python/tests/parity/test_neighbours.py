"""The package in one process with libraries that bring an LLVM or a thread pool of their own, or that share memory."""

import os
import shutil
import subprocess
import sys

import pytest
import torch

import tarry

USES = {
    "tarry": "assert (tarry.ones(64, 64) @ tarry.ones(64, 64)).sum().item() == 64**3",
    "torch": "assert (torch.ones(64, 64) @ torch.ones(64, 64)).sum().item() == 64**3",
    "llvmlite": """if True:
        import ctypes, llvmlite.binding as llvm
        llvm.initialize_native_target(), llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly("define i32 @f() { ret i32 7 }"), machine)
        assert ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("f"))() == 7
    """,
}


@pytest.mark.parametrize("order", ["tarry torch", "torch tarry", "tarry llvmlite", "llvmlite tarry"])
def test_either_may_come_first(order):
    program = "\n".join(f"import {name}\n{USES[name]}" for name in order.split() * 2)
    afresh = "\nassert tarry.arange(64.0).sqrt().max().item() > 7"
    subprocess.run([sys.executable, "-c", program + afresh], check=True, env=os.environ | {"TARRY_CACHE_DIR": ""})


@pytest.mark.parametrize("dtype", tarry.dtype)
def test_dlpack_shares_memory_both_ways(dtype):
    theirs = torch.ones(3, 2).to(getattr(torch, dtype.name)).T
    ours = tarry.from_dlpack(theirs)
    ours[0] = 0
    again = torch.from_dlpack(ours)
    assert (ours.dtype, again.dtype, again.stride()) == (dtype, theirs.dtype, theirs.stride())
    assert ours.data_ptr() == again.data_ptr() == theirs.data_ptr() and theirs.tolist() == [[0] * 3, [1] * 3]


RANKS = """if True:
    import tarry
    from mpi4py import MPI
    group = tarry.distributed.Group(MPI.COMM_WORLD)
    own = tarry.full((2,), group.rank + 2, dtype=tarry.bfloat16)
    assert [group.all_reduce(own, op)[0].item() for op in ("sum", "product", "min", "max", "avg")] == [5, 6, 2, 3, 2.5]
    assert (group.broadcast(own, 1).tolist(), group.all_gather(own > 2).tolist()) == ([3, 3], [[0, 0], [1, 1]])
    w = tarry.nn.Parameter(own.float())
    optimizer = tarry.optim.SGD([w], 1)
    group.distribute(optimizer)

    @tarry.compile
    def step(x):
        for is_last in False, True:
            tarry.distributed.set_averaging(optimizer, is_last)
            (w * x).sum().backward()
        optimizer.step(zero_grad=True)

    step(own), step(own)
    assert w.tolist() == [-8, -8], w
"""


@pytest.mark.skipif(not shutil.which("mpirun"), reason="there is no mpirun")
def test_two_ranks_over_mpi4py():
    launch = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    subprocess.run([*launch, sys.executable, "-m", "mpi4py", "-c", RANKS], check=True, timeout=300)

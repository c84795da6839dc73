"""PyTorch's programs on Tarry. Nothing else in the package imports PyTorch.

backend.py    torch.compile: AOTAutograd gives graphs of ATen ops, forward and backward
saving.py     what the first saves for the second
support.py    which nodes of a graph Tarry can run
partition.py  a graph as segments of such nodes, with PyTorch running whatever lies between
segment.py    a segment as a compiled function on PyTorch's memory (memory.py, weights.py, mapped.py)
export.py     tarry.from_torch: an exported program as a saved function
lowering.py   running nodes on Tarry's tensors, by the table in aten/
"""

from harness import compare, given, mask, real, table, whole

SHAPES = [real(2, 3, 4), real(2, 3, 4, strided=True), real(2, 0, 4), real(), whole(4)]
CUBES = SHAPES[:2]
INDEXED = [
    (real(3, 4, strided=True), given([[0, 2], [1, 0]], "int64"), real(2, 2)),
    (real(3, 4), whole(0, 2), real(0, 2)),
    (whole(3, 4), given([[0, 2], [1, 0]], "int64"), whole(3, 3)),
    (real(3, 4), given([[0, 4]], "int64"), real(1, 2)),
    (real(3, 4), given([[0, -1]], "int64"), real(1, 2)),
    (real(3, 4), given([[0, 1]], grad=False), real(1, 2)),
    (real(), given(0, "int64"), real()),
]
LISTED = [
    (real(3, 4, strided=True), given([2, 0], "int64"), real(3, 2)),
    (real(3, 4), whole(0), real(3, 0)),
    (real(3, 4), given([4, 0], "int64"), real(3, 2)),
    (real(3, 4), given([1, 0], "int64"), real(2, 2)),
]
MASKED = [(real(3, 4, strided=True), mask(3, 4)), (real(3, 4), mask(4)), (real(), mask()), (whole(0, 2), mask(0, 2))]
JOINED = [(real(2, 3), real(2, 3, strided=True)), (whole(2, 3), real(2, 1)), (real(0, 3), real(2, 3)), (real(), real())]


@table(
    (
        """
        x.view(-1)
        x.view(2, -1, 2)
        x.reshape(4, -1), t.reshape(x, (-1,))
        x.reshape(-1, -1)  # refused: only one -1
        x.reshape_as(x.flatten()), x.flatten().view_as(x)
        x.flatten(1), t.flatten(x, 0, -2)
        x.unflatten(-1, (2, -1))
        x.unsqueeze(-1), x.unsqueeze(0).squeeze(), x[None].squeeze(0), x.squeeze(-1)
        x.unsqueeze(4)  # refused: out of range
        x.permute(2, 0, -2)
        x.permute(0, 0, 1)  # refused: more than once
        x.transpose(0, -1), x.swapaxes(-1, 0), x.movedim(0, -1)
        x.t()
        x[None, None].mT
        x.unsqueeze(-1).expand(2, *x.shape, 3), x.expand_as(x[None]), t.broadcast_to(x, (2, *x.shape))
        x[:, :1].expand(-1, 5, 4)
        x.expand(-1, 5, 4)  # refused: does not broadcast
        x.select(-1, -2)
        x.select(1, 3)  # refused: out of range
        x.narrow(-1, 1, 2), x.narrow(-1, -2, 0)
        x.narrow(-1, 3, 2)  # refused: out of range
        x.split(3, -1)
        x.split([1, 3], -1)
        x.split(2, 1)
        x.chunk(3, -1)
        x.chunk(2, 1)
        x.unbind(-1)
        list(x)
        x.diagonal(), x.diagonal(1, -1, 0), x.diagonal(-9)
        x.unfold(-1, 2, 1), x.unfold(-1, 1, 3)
        x.clone(), x.contiguous(), x.detach()
        x.flip(-1), t.flip(x, (0,))
        x.roll(1), x[None].roll(-5, -1)
        x.roll((1, 2), (0, 1))
        x.repeat(2, 1, 1, 2), x.tile(2)
        x.repeat(2)
        x.repeat_interleave(2), x[None].repeat_interleave(3, -1)
        x.tril(), x.triu(1), x.tril(-2)
        x.shape, x.ndim, x.dim(), x.numel(), x.size(), x.dtype, x.element_size(), x.is_contiguous(), x.is_leaf
        len(x), x.size(-1)
        n = x.numel(); t.sym_min(n, 5), t.sym_max(n, 2.5), t.sym_constrain_range(n, min=0, max=10**6)
        x.ndimension(), x.nelement(), x.nbytes, x.is_floating_point(), x.is_complex(), x.is_cuda, x.is_sparse
        t.is_tensor(x), x.cpu().device, x.data, x.grad_fn is None, (x * 2).grad_fn is None
        x.ravel(), t.atleast_1d(x), t.atleast_2d(x), t.argwhere(x > 0)
        x.moveaxis((0, -1), (-1, 1))
        x.fliplr(), x.flipud()
        x.tensor_split(3, -1)
        x.tensor_split([1, 3, 9])
        x.diag_embed(), t.diag_embed(x, -1)
        x.take(t.tensor([[3, -1]]))
        x.take_along_dim(x.argsort(-1)[:1], -1), t.take_along_dim(x.contiguous(), x.argmax())
        w = x.clone(); w.unsqueeze_(0).transpose_(0, -1).squeeze_(-1); w
        w = x * 2; w.detach_(); w
        F.pad(x, (1, 2)), F.pad(x, (-1, 2), value=3)
        F.pad(x, (1, 0, 0, 2))
        """,
        SHAPES,
    ),
    (
        """
        x.diag(), t.diag(x, 1), x.diag(-2)
        x.trace()
        x.rot90(), t.rot90(x, -1, (1, 0))
        x.masked_scatter(x > 0, x.flip(0) * 2), x.clone().masked_scatter_(x < 0, x + 1)
        w = x.clone(); w.t_().tril_(1).triu_(-1).fill_diagonal_(7)
        x.repeat_interleave(t.tensor([2, 0, 1]), 0)
        x.index_fill(-1, t.tensor([2, 0]), 5), x.clone().index_fill_(0, t.tensor([1]), t.tensor(2))
        """,
        [real(3, 4, strided=True), whole(3), real(0, 3)],
    ),
    (
        """
        x.rot90(1, (0, 0))  # refused: must differ
        x.take(t.tensor([6]))  # refused: out of range
        x.masked_scatter(x == x, x[0])  # refused: to take from the source is 6
        x.repeat_interleave(t.tensor([1, -1]), 0)  # refused: none may be negative
        x.repeat_interleave(t.tensor([1, 1]), 1)  # refused: one for each of 3
        x.tensor_split(0)  # refused: at least 1 part
        x[0].take_along_dim(t.tensor([[0]]), 0)  # refused: one rank
        t.meshgrid(x, x, indexing='ij')  # refused: rank 0 or 1
        x[0].masked_scatter(x > 0, x), x.masked_scatter(x > 9, x[:0])
        x.repeat_interleave(t.tensor([0, 0]), 0), x[:0].repeat_interleave(t.zeros(0).long(), 0)
        x.diag(7), x.diag(-2), x.index_fill(1, t.tensor([-1, 2]), 5), x.rot90(6), x.tensor_split(5, 1)[3]
        """,
        [real(2, 3)],
    ),
    ("t.hstack([x, y])\nt.vstack([x, y])\nt.column_stack([x, y])", [*JOINED, (real(3), real(3))]),
    ("t.broadcast_tensors(x, y)\nt.broadcast_shapes(x.shape, y.shape)", JOINED),
    ("t.meshgrid(x, y, indexing='ij')\nt.meshgrid([x, y, x], indexing='xy')", [(real(2), real(3)), (real(), real(0))]),
    ("x.as_strided((3, 3), (1, 2)), x.as_strided((2,), (5,), 3)", SHAPES[:1]),
    ("x.as_strided((5, 5), (5, 1))  # refused: the storage has 24", SHAPES[:1]),
    ("x.stride(), x[1, :, 2:].stride(), x[1, :, 2:].storage_offset(), x[0].T", CUBES),
    ("\n".join(f"F.pad(x, (2, 3, 1, 0), '{mode}')" for mode in ("reflect", "replicate", "circular")), CUBES),
    ("F.pad(x, (4, 0), 'reflect')  # refused: at least 5\nF.pad(x, (1,))  # refused: a pair", CUBES),
    (
        """
        t.cat([x, y])
        t.cat((x, y, x), -1), t.concat([x, x]), t.concatenate([x], axis=0)
        t.stack([x, y], -1)
        t.cat([])  # refused: at least one
        """,
        JOINED,
    ),
)
def test_view(code, samples, every_mode):
    compare(code, samples)


SUBSCRIPTS = [
    "1",
    "-1, ..., None",
    "..., 1:-1",
    ":, ::2, -100:100",
    "None, 5:",
    "()",
    "2",
    "True",
    "[1, 0]",
    "[]",
    ":, [[0], [2]], [-1, 1]",
    "[0, 1], :, [3, 0]",
    "t.tensor(1)",
    "..., t.tensor([True, False, True, True])",
    "x > 0",
    "x[..., 0] > 0, 1:",
]
BAD_SUBSCRIPTS = {
    "0, 0, 0, 0": "index 4 axes",
    "1.5": "must be an integer",
    ":, [0, 3]": "out of range",
    "t.tensor([True])": "the mask has shape",
}


def subscripted(pattern):
    refused = [f"{pattern.format(key)}  # refused: {words}" for key, words in BAD_SUBSCRIPTS.items()]
    return "\n".join([*map(pattern.format, SUBSCRIPTS), *refused])


@table(
    (subscripted("x[{}]"), SHAPES),
    (subscripted("w = x.clone(); w[{}] = y; w"), [(real(2, 3, 4), real()), (whole(4), whole())]),
    ("w = x.clone(); w[:, 1] = y; w\nw = x.clone(); w[[1, 0]] += y; w", [(real(2, 3, 4), real(n)) for n in (3, 4)]),
    ("w = x.clone(); v = w.transpose(0, 2)[1]; v *= 3; w[0] = 1.5; w, v", CUBES),
    (
        """
        x.index_put((t.tensor([1, 1, 0]),), y, True)
        x.index_put((t.tensor([1, 0]),), y), x.clone().index_put_((t.tensor([1]),), y)
        """,
        [(real(2, 3), real(3))],
    ),
    (
        """
        x.gather(-1, y)
        x.scatter(-1, y, 2)
        x.scatter(0, y, z.detach())
        x.scatter_add(-1, y, z.detach())
        w = x.clone(); w.scatter_(-1, y, value=1).scatter_add_(0, y, z.detach())
        """,
        INDEXED,
    ),
    ("x.scatter(0, y, z)\nx.scatter_add(1, y * 0, z)", INDEXED[:1]),
    (
        """
        x.index_select(-1, y), x.index_select(1, y * 0)
        x.index_copy(1, y, z)
        x.index_add(-1, y, z, alpha=2), x.index_add(1, y * 0, z)
        w = x.clone(); w.index_copy_(1, y, z).index_add_(1, y, z)
        """,
        LISTED,
    ),
    ("x.masked_fill(y, -3), x.clone().masked_fill_(y, t.tensor(2))\nx.masked_select(y)", MASKED),
    ("y.nonzero(), x.nonzero()\ny.nonzero(as_tuple=True)\nt.where(y)", MASKED),
    ("F.one_hot(x)\nF.one_hot(x, 3)", [given([[0, 2]], "int64"), given([3], "int64"), given([-1], "int64"), whole(0)]),
)
def test_index(code, samples, every_mode):
    compare(code, samples)


@table(
    (
        """
        t.tensor([[1, 2]]), t.tensor([1, 2.5]), t.tensor(True), t.tensor([]), t.tensor([[], []]), t.tensor(2**40)
        t.tensor([1.7, -1.7], dtype=t.int8), t.tensor([1, 0], dtype=t.bool), t.tensor(0.1, dtype=t.bfloat16)
        t.tensor([t.tensor(1.0), t.tensor(2.0)]), t.as_tensor((1, 2)), t.Tensor([1, 2]), t.tensor(range(3))
        t.tensor([[1], [2, 3]])  # refused: inhomogeneous
        t.tensor([300], dtype=t.uint8)  # refused: out of bounds
        t.tensor([2**70])  # refused: cannot hold
        t.tensor('a')  # refused: cannot hold
        t.tensor([1], requires_grad=True)  # refused: only floats
        t.zeros(2, 3), t.ones((2, 0)), t.zeros(()), t.ones(size=[2], dtype=t.bool), t.empty(2, 1).shape
        t.zeros(-1)  # refused: negative extent
        t.full((2,), 3), t.full((2,), -1.5), t.full((), True), t.full((1,), 2**62 + 1), t.full((1,), -inf)
        t.full((2,), 300, dtype=t.uint8)  # refused: beyond the range
        t.arange(4), t.arange(5, 0, -2), t.arange(0, 1, 0.25), t.arange(3.0), t.arange(0), t.arange(3, dtype=t.int8)
        t.arange(2**53 + 1, 2**53 + 4)
        t.arange(3, 0)  # refused: away from stop
        t.arange(0, 3, 0)  # refused: not zero
        t.linspace(-1, 2, 7), t.linspace(3, 4, 1), t.linspace(0, 1, 0), t.linspace(0, 9, 4, dtype=t.int64)
        t.logspace(-1, 2, 4), t.LongTensor([1.5]), t.FloatTensor(2, 3).shape, t.Tensor(t.Size([2, 1])).shape
        t.BoolTensor([1]), t.ByteTensor([1]), t.IntTensor([1]), t.DoubleTensor([1]), t.get_default_dtype()
        [(i.eps, i.max, i.min, i.tiny, i.bits) for i in map(t.finfo, (t.half, t.bfloat16, t.float, t.double))]
        [(i.max, i.min, i.bits) for i in map(t.iinfo, (t.uint8, t.short, t.int, t.long))]
        t.ones(2).bernoulli_(0), t.zeros(2).bernoulli_(t.ones(2)), t.zeros(2).random_(3, 4), t.rand(size=(2,)).shape
        t.tril_indices(3, 4), t.triu_indices(3, 2, -1), t.device("cpu").index
        t.eye(2), t.eye(2, 3, dtype=t.int32), t.eye(0)
        [(r.shape, r.dtype) for r in (t.rand(2, 3), t.randn((2,), dtype=t.float64), t.normal(0, 1, (3,)))]
        t.randint(4, 5, (2,)), t.randint(1, (2,), dtype=t.uint8), t.randperm(5).sort().values
        t.randint(3, 3, (2,))  # refused: less than high
        t.rand(2, dtype=t.int32)  # refused: must be a float
        t.bernoulli(t.tensor([0.0, 1.0])), t.multinomial(t.tensor([[0.0, 2.0]]), 3, True)
        t.bernoulli(t.tensor([1.5]))  # refused: between 0 and 1
        t.multinomial(t.zeros(3), 1)  # refused: not all 0
        t.ones(2).uniform_(3, 3), t.ones(2).normal_(4, 0), t.normal(t.arange(3.0), 0.0)
        """,
        [()],
    ),
    (
        """
        t.zeros_like(x), t.ones_like(x, dtype=t.int8), t.full_like(x, 2.5), t.randint_like(x, 3, 4)
        x.new_zeros(2), x.new_ones((1, 2)), x.new_full((2,), 3), x.new_tensor([1, 2]), x.type_as(t.tensor(1))
        t.rand_like(x).shape, t.randn_like(x).dtype, t.empty_like(x).shape, x.new_empty(2).shape
        x.item(), float(x), int(x), bool(x), f'{x:.2f}'
        x.tolist()
        """,
        [real(2, 3), real(), whole(), real(0)],
    ),
)
def test_creation(code, samples, every_mode):
    compare(code, samples)

from math import inf, nan

from harness import compare, given, mask, real, table, whole
from test_elementwise import calls

TIES = given([[1, 3, 3, 0], [2, 2, 2, 2], [0, -1, 0, -1]])
SPECIALS = given([[1, nan, 3], [-inf, -inf, -inf], [inf, 1, -inf], [nan, 0, nan], [inf, 2, 1]], grad=False)
FLOATS = [real(2, 3, 5, strided=True), real(), real(0, 3), real(3, 0), real(2, 9, dtype="bfloat16"), TIES, SPECIALS]
NUMBERS = [*FLOATS, whole(3, 4, dtype="int8")]
ALL = [*NUMBERS, mask(2, 3)]
DISTINCT = [real(2, 3, 5, strided=True), real(), real(0, 3), real(3, 0), real(2, 9, dtype="float64")]
PRODUCTS = [
    (real(3), real(3)),
    (real(2, 3), real(3)),
    (real(3), real(2, 3, 4)),
    (real(7, 19, strided=True), real(19, 17, strided=True)),
    (real(2, 1, 3, 4), real(3, 4, 2)),
    (real(2, 3, 4), real(2, 4, 1)),
    (real(2, 0), real(0, 3)),
    (real(0, 2), real(2, 3)),
    (real(2, 3, dtype="bfloat16"), real(3, 2, dtype="bfloat16")),
    (whole(2, 3), whole(3, 2)),
    (real(2, 3), real(2, 3)),
    (real(2, 3), real(3, 2, dtype="float64")),
    (real(), real(2)),
]


@table(
    (calls("t.OP(x), x.OP(-1), x.OP(0, keepdim=True)", "sum prod mean any all"), ALL),
    ("t.logsumexp(x, -1), x.logsumexp(0, keepdim=True)", ALL),
    (calls("x.OP()\nx.OP(-1)\nx.OP(0, keepdim=True)", "amax amin argmax argmin"), NUMBERS),
    (calls("x.OP()\nx.OP(-1)\nx.OP(dim=0, keepdim=True).indices", "max min"), ALL),
    (calls("x.OP((0, -1))", "sum mean amax logsumexp var count_nonzero"), [FLOATS[0], real(4), real(2, 0, 3)]),
    (calls("x.OP(2)  # refused: axis 2", "sum mean amax argmax max cumsum softmax sort"), [real(2, 3), real()]),
    (calls("x.OP(), x.OP(-1), x.OP(0, keepdim=True, correction=0), x.OP(False)", "var std"), NUMBERS),
    ("x.count_nonzero(), x.count_nonzero(-1)\nx.sum(()), x.sum(axis=0, keepdims=True)", ALL),
    (calls("x.OP(0, dtype=t.float64)", "sum mean prod cumsum cumprod softmax"), [real(3, 2), whole(3, 2)]),
    (
        calls("x.norm(OP, -1)", "2 1 3 0.5 inf -inf -1")
        + "\nx.detach().norm(0, -1)\nx.norm(), x.norm('fro', keepdim=True)",
        NUMBERS,
    ),
    (calls("t.OP(x, -1), x.OP(0)", "softmax log_softmax cumsum cumprod"), ALL),
    ("x.sort(stable=True)\nx.sort(dim=0, descending=True, stable=True)\nx.argsort(dim=-1, stable=True)", ALL),
    ("x.topk(2)\nx.topk(1, 0, largest=False)\nx.topk(0).values\nx.topk(6)", DISTINCT),
    (calls("x.OP(), x.OP(axis=-1, keepdims=True)", "nansum nanmean"), FLOATS),
    (
        "t.aminmax(x.detach())\nt.aminmax(x.detach(), dim=0)\nt.var_mean(x, -1)\nt.std_mean(x, 0, correction=0)",
        FLOATS[:-1],
    ),
    ("x.median(-1)\nx.median(dim=0, keepdim=True)\nx.kthvalue(2)\nx.kthvalue(1, 0, True)", DISTINCT),
    ("x.quantile(0.3)\nt.quantile(x, t.tensor([0, 0.6, 1]).to(x.dtype), -1, True)", DISTINCT),
    ("x.quantile(1.5)  # refused: [0, 1]", DISTINCT),
    ("x.quantile(0.5, 1)", [given([[1, nan, 3], [1, 2, 4]], grad=False)]),
    ("x.median(), x.median(-1).values", [SPECIALS, whole(3, 4), real(6)]),
    ("x.cummax(-1)\nx.cummin(0)", ALL),
    ("x.diff(), t.diff(x, 2, 0)", ALL),
    ("t.linalg.norm(x), t.linalg.norm(x, 1, axis=0), t.linalg.vector_norm(x, inf)", DISTINCT[:1]),
    (
        "x.unique()\nt.unique(x, return_inverse=True, return_counts=True)",
        [whole(3, 9), whole(), whole(0), mask(4), given([2, 0, -0.0, 2, inf], grad=False)],
    ),
    ("x.bincount(), t.bincount(x, x.double() / 2, 12)", [whole(9, low=0), given([-1], "int64"), whole(2, 2, low=0)]),
    (
        "s = x.sort().values; t.searchsorted(s, y), t.searchsorted(s, y, side='right'), t.isin(y, x)",
        [(whole(n), whole(3, 7)) for n in (0, 1, 8, 13)] + [(whole(2, 6), whole(2, 9))],
    ),
    (
        "t.searchsorted(x, y), t.searchsorted(x, y, right=True), t.isin(y, x), t.isin(x, y, invert=True)",
        [(given([-inf, -0.0, 1, 1, inf], grad=False), SPECIALS), (given([-3, 0, 2], "int8"), TIES)],
    ),
    ("t.isin(x, 3), t.isin(2, x), t.bucketize(300, x.flatten().sort().values)", [whole(4, 9, dtype="int8")]),
    ("x.kthvalue(3)\nx.kthvalue(150, keepdim=True)", [real(2, 200)]),
    (
        """
        x.kthvalue(0)  # refused: counts from 1
        x.kthvalue(4)  # refused: k is 4
        x.quantile(t.tensor([0.5, nan]))  # refused: [0, 1]
        t.searchsorted(x.sort().values, x[:1])  # refused: but for their last axes
        t.bucketize(x, x)  # refused: must have rank 1
        x[0].bincount()  # refused: must be integers
        t.addmm(x, x, x.T)  # refused: does not broadcast to (2, 2)
        t.addmv(x[0], x, x)  # refused: must have rank 1
        t.tensordot(x, x, 1)  # refused: the same extents
        t.cross(x, x, 0)  # refused: extent 3
        t.cdist(x, x.T)  # refused: (..., n, k)
        """,
        [real(2, 3)],
    ),
    ("t.bucketize(x, t.tensor([-1.0, 0.5, 1.5])), t.bucketize(2, t.arange(4), right=True)", [*FLOATS[:3], SPECIALS]),
    (
        """
        t.addmm(z, x[0], y[0], beta=0.5, alpha=2), t.addmm(z * nan, x[0], y[0], beta=0).detach()
        t.addmv(z[:1], x[0], y[0, :, 0]), t.baddbmm(z, x, y, alpha=3)
        t.tensordot(x, y, ([0, 2], [0, 1])), t.tensordot(x, y[0], 1), t.tensordot(z, z, 0)
        t.inner(x, y.mT), t.inner(z[0], z), t.kron(x[0], y), t.cross(x, x.flip(0)[:1], 1)
        t.mm(x[0], mat2=y[0]), t.max(z, other=z * z), t.split(z, split_size_or_sections=5)[0], t.tile(z, dims=(2,))
        t.cdist(x, y.mT), t.cdist(x, y.mT, 1), t.dist(x, x[0] + 1, 3)
        """,
        [(real(2, 3, 4), real(2, 4, 5), real(5))],
    ),
    (
        "t.addmm(z, x, y, beta=2, alpha=3), t.addmv(z[0], x, y[:, 0]), t.kron(x, z), t.kron(z[0], y), x.trace()",
        [tuple(whole(*shape, dtype=d) for shape in ((3, 4), (4, 2), (2,))) for d in ("int32", "float16", "bfloat16")],
    ),
    ("x @ y\nt.matmul(x, y)\nt.mm(x, y)\nt.bmm(x, y)\nt.mv(x, y)\nt.dot(x, y)\nt.outer(x, y)", PRODUCTS),
    (
        """
        t.einsum('bij,bjk->bik', x, y)
        t.einsum('...ij,...jk', [x, y])
        t.einsum('bij,bji->', x, y)
        t.einsum('bii->bi', x), t.einsum('bii', x), t.einsum('ijk->kj', x)
        t.einsum('bij,bjk,bkl->li', x, y, x)
        t.einsum('ij,jk', x, y)  # refused: gives it 2 labels
        t.einsum('bij,bjk->bz', x, y)  # refused: no operand has
        """,
        [(real(2, 3, 3), real(2, 3, 3, strided=True)), (real(1, 2, 4), real(3, 4, 2)), (real(2, 0, 0), real(2, 0, 3))],
    ),
)
def test_op(code, samples, every_mode):
    compare(code, samples)

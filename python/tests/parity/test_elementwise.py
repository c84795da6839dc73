from math import inf, nan

from harness import compare, given, mask, real, table, whole

SPECIALS = [-inf, -100.0, -2.5, -1.0, -0.5, 0.0, 1e-20, 0.5, 1.0, 1.5, 2.0, 100.0, inf, nan]
FINITE = [-3.0, -1.0, 0.0, 0.5, 1.0, 2.0]


def each_pair(values, dtype="float32", **options):
    left, right = zip(*((a, b) for a in values for b in values), strict=True)
    return given(left, dtype, **options), given(right, dtype, **options)


def calls(pattern, names):
    return "\n".join(pattern.replace("OP", name) for name in names.split())


LAYOUTS = [real(3, 5, strided=True), real(), real(0, 3)]
FLOATS = [*LAYOUTS, real(7, dtype="float64"), real(7, dtype="float16"), real(7, dtype="bfloat16")]
ONE = [*FLOATS, given(SPECIALS, grad=False), given(FINITE), whole(7, dtype="int32"), mask(4)]
PAIRS = [
    (real(2, 1, 3), real(4, 1)),
    (real(3, 5, strided=True), real(5)),
    (real(), real(2, 0)),
    (real(2, 3), real(2)),
    (real(5, dtype="float16"), real(dtype="float64")),
    (real(5, dtype="bfloat16"), real(5, dtype="float64")),
    (whole(5, low=1), real(5)),
    (whole(9, dtype="int8"), whole(9, dtype="uint8", low=1)),
    each_pair(SPECIALS, grad=False),
]
TIES = each_pair(FINITE)
INTEGERS = [
    (whole(3, 5, dtype="int32", strided=True), whole(5, low=0, high=7)),
    (whole(9, dtype="uint8", low=0, high=256), whole(dtype="int64", low=0, high=7)),
    (whole(0), whole(2, 1, low=0)),
    (real(3), whole(3, low=0)),
]
BOOLS = each_pair([False, True], "bool")
NUMBERS = [real(5), real(), real(5, dtype="float16"), whole(5, dtype="int8", low=1), mask(4)]
TRIPLES = [(real(2, 1), real(3, 2, 3, strided=True), real(3)), (real(), real(), real(0)), (real(2), real(3), real(2))]

KEEP_DTYPE = "neg abs sign square floor ceil trunc round relu"
GIVE_FLOATS = "reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
UNARY = f"{KEEP_DTYPE} {GIVE_FLOATS} sigmoid erf"
ARITHMETIC = "add sub mul div true_divide remainder fmod pow atan2 xlogy copysign"
LOGICAL = "logical_and logical_or logical_xor"
BITWISE = "bitwise_and bitwise_or bitwise_xor"
SHIFTS = "bitwise_left_shift bitwise_right_shift"


@table(
    (calls("t.OP(x)", f"{UNARY} asinh acosh atanh logical_not isnan isinf isfinite isposinf isneginf signbit"), ONE),
    (
        calls("t.OP(x)", "absolute negative arcsin arccos arctan frac nan_to_num"),
        [*FLOATS, given(SPECIALS, grad=False)],
    ),
    ("x.nan_to_num(1, 2, 3), x.clone().nan_to_num_(4), x.logit(0.1)", [given(SPECIALS, grad=False), real(4)]),
    ("t.logit(x)", [*(real(7, low=0, high=1, dtype=d) for d in ("float32", "float16", "bfloat16")), given(SPECIALS)]),
    ("x.round(decimals=2), (x * 90).round(decimals=-1), x.clone().round_(decimals=1)", FLOATS[:4]),
    ("x.nan_to_num(), x.nan_to_num(nan, neginf=inf)", [given([nan, inf, -inf], d) for d in ("float16", "bfloat16")]),
    (calls("t.OP(x, y)", "hypot logaddexp"), [*PAIRS[:6], PAIRS[-1], (given([1e30, 1e-30]), given([2e30, 0.0]))]),
    (calls("t.OP(x, y)", "fmax fmin"), [*PAIRS, TIES]),
    (
        calls("t.OP(x, y)", "subtract multiply divide arctan2 greater greater_equal less less_equal not_equal"),
        PAIRS[:1],
    ),
    ("o = t.empty(0); t.add(input=x, other=x, out=o) is o, o, t.exp(x, out=t.zeros(3))", [real(3, grad=False)]),
    ("x.to(float), x.to(int), t.ones(2, dtype=bool), x.type(t.LongTensor), x.type(t.float16)", [real(3)]),
    ("t.bitwise_not(x)\n~x", [whole(7, dtype="int16"), whole(3, dtype="uint8", low=0), mask(4), real(2)]),
    ("-x\n+x.float()\nabs(x.float())", NUMBERS),
    (calls("t.OP(x, y)", f"{ARITHMETIC} maximum minimum max min"), [*PAIRS, TIES]),
    (calls("t.OP(x, y)", f"eq ne lt le gt ge {LOGICAL}"), [*PAIRS, BOOLS]),
    (calls("t.OP(x, y)", "add mul div maximum minimum") + "\nt.sub(x, y)  # refused: but got bool", [BOOLS]),
    ("t.floor_divide(x.detach(), y.detach())", PAIRS),
    (calls("t.div(x, y, rounding_mode='OP')", "floor trunc"), PAIRS),
    ("t.div(x, y, rounding_mode='nearest')  # refused: rounding_mode must be", PAIRS[:1]),
    ("x // y, x % y, t.fmod(x, y), t.div(x, y, rounding_mode='trunc')", [each_pair([-9, -4, -1, 1, 4, 9], "int32")]),
    (calls("t.OP(x, y)", BITWISE), [*INTEGERS, BOOLS]),
    (calls("t.OP(x, y)", SHIFTS), INTEGERS),
    (calls("x OP 3, 3 OP x", "+ * / ** < >= == !="), NUMBERS[:4]),
    (calls("x OP 2.5, 2.5 OP x", "+ - * / ** > <="), NUMBERS),
    ("x % 3, x % 2.5, 3 % x.detach(), 2.5 % x.detach()", NUMBERS[:4]),
    (calls("x OP 3, 3 OP x", "// & | ^ << >>"), [whole(5, dtype="int16", low=1, high=8)]),
    ("x + True, x * False\nx ** 0, x ** 1, x ** 2\nx.float() ** 0.5, x.float() ** -1\nx ** -1", NUMBERS[:4]),
    ("t.add(x, y, alpha=2), t.sub(x, y, alpha=3)", [*PAIRS[:7], *INTEGERS[:2]]),
    ("t.add(x, y, alpha=True), t.add(x, y, alpha=False)", [BOOLS]),
    ("t.isclose(x, y), t.isclose(x, y, 0.5, 0.1, equal_nan=True)", [*PAIRS[:4], PAIRS[-1]]),
    ("t.equal(x, y), t.equal(x, x), t.allclose(x, x + 1e-9)", PAIRS[:3]),
    ("t.result_type(x, y), t.promote_types(x.dtype, y.dtype)", [*PAIRS, *INTEGERS, BOOLS]),
    ("t.lerp(x, y, z), t.lerp(x, y, 0.3)\nt.addcmul(x, y, z, value=2)\nt.addcdiv(x, y, z, value=0.5)", TRIPLES),
    ("t.clamp(x, y, z)\nt.where(x > 0, y, z), y.where(x > 0, z)", TRIPLES),
    # The gradient on a bound differs between versions of PyTorch; the known faults pin ours.
    ("x.clamp(-0.7, 0.7), x.clip(min=0.3), x.clamp_max(0.3), x.clamp_min(0.3)\nx.clamp(1.2, -1.2)", ONE),
    ("x.clamp()  # refused: at least one is needed", ONE),
    ("t.where(x > 0, x, 2), t.where(x > 0, 1.5, x), t.where(x > 0, 1.0, 0), t.where(x > 0, 1, 0)", NUMBERS),
    ("t.where(x, 1, 2)  # refused: must be bool", [real(3)]),
    (calls("x.to(t.OP)", "bool int8 int32 int64 float16 bfloat16 float32 float64"), [*FLOATS, whole(7), mask(3)]),
    ("x.bool(), x.char(), x.short(), x.int(), x.long(), x.abs().byte(), x.bfloat16(), x.half(), x.double()", [real(5)]),
    (calls("x.detach().view(t.OP)", "int32 uint8 int64"), [real(3, 2), real(3)]),
)
def test_op(code, samples, every_mode):
    compare(code, samples)


WRITES = [(real(3, 5, strided=True), real(5)), (real(3), real(2, 3)), (whole(4), real(4)), (real(4), whole(4, low=1))]


@table(
    (calls("w = x.clone(); w[1:].OP_(); w", UNARY), [real(3, 2), whole(3)]),
    ("x.detach().logical_not_()\nx.bitwise_not_()\nx.zero_()\nx.fill_(2.7)", [whole(3), mask(3), real(3)]),
    (calls("w = x.clone(); w.OP_(y); w", f"{ARITHMETIC} copy"), WRITES),
    (calls("x.detach().OP_()", "asinh acosh atanh"), [real(9), whole(3)]),
    (calls("x.detach().OP_(y.detach())", "eq ne lt le gt ge"), WRITES),
    (calls("x.detach().OP_(y.detach())", LOGICAL), WRITES),
    ("w = x.clone(); w.clamp_min_(0.7).clamp_max_(1.9), x.detach().clone().hypot_(y.detach())", WRITES[:2]),
    (calls("w = x.clone(); w.OP_(y); w", f"{BITWISE} {SHIFTS}"), INTEGERS),
    (calls("w = x.clone(); w OP= y; w", "+ - * /"), WRITES),
    (calls("x OP= 3; x", "// % ** & | ^ << >>"), [whole(5)]),
    ("x.floor_divide_(y)\nx.div_(y, rounding_mode='trunc')", [(whole(5), whole(5, low=1))]),
    ("w = x.clone(); w.add_(y, alpha=2).sub_(y, alpha=3).clamp_(-1, 1).clip_(max=0.5)", WRITES[:2]),
    ("w = x.clone(); w.lerp_(y, 0.25)\nw = x.clone(); w.addcmul_(y, y, value=2).addcdiv_(y, y + 5)", WRITES[:2]),
    ("x.add_(1)  # refused: a leaf\nx[0].mul_(2)  # refused: a leaf\nx.detach().mul_(2); x * 1", [real(2, 2)]),
    ("x.expand(3, 2).add_(1)  # refused: names some elements twice", [whole(1, 2)]),
)
def test_in_place(code, samples, every_mode):
    compare(code, samples)

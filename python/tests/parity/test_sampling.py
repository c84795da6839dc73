"""Resizing, grids, reducing scatters, Fourier transforms and integer products."""

from math import inf, nan

from harness import compare, given, real, table, whole

IMAGES = [real(2, 2, 7, 5, strided=True), real(1, 1, 1, 3), real(0, 2, 4, 4), real(1, 2, 9, 6, dtype="float64")]
PLANAR_GRIDS = [
    (real(2, 3, 5, 4, dtype="float64"), real(2, 3, 6, 2, dtype="float64", low=-3, high=3)),
    (real(1, 2, 1, 3, strided=True), real(1, 4, 1, 2, low=-1.2, high=1.2)),
    (real(1, 1, 3, 5), given([[[[-1, -1], [1, 1], [0.5, 0], [-0.5, 0]]]], grad=False)),
    (real(2, 1, 3, 3), real(1, 2, 2, 2)),
]
SCATTERED = [
    (real(4, 3), whole(9, 3, low=0, high=3), real(9, 3, strided=True)),
    (real(4, 3), whole(5, 2, low=0, high=4), real(5, 2)),
    (whole(4, 3), whole(9, 3, low=0, high=3), whole(9, 3)),
    (given([0, 7, 4, 5]), given([0, 0, 0, 2, 2, 3, 3], "int64"), given([2, 2, -1, 3, 0, 0, 0])),
    (given([1, nan, 3], grad=False), given([0, 0, 1, 2], "int64"), given([nan, 2, 1, -inf], grad=False)),
    (real(2), whole(0), real(0)),
    (real(2), given([2], "int64"), real(1)),
]
# One pass; two radices; a prime radix; and a prime that is too large for one.
LENGTHS = 1, 6, 7, 96, 3 * 37, 131
PAIRS = [*(real(n, 2, dtype="float64") for n in LENGTHS), real(3, 5, 2, strided=True)]
REALS = [*(real(n, dtype="float64") for n in LENGTHS), real(3, 5, strided=True)]
# PyTorch has a complex dtype, where Tarry has pairs.
COMPLEX = "is_torch = t.__name__ == 'torch'; c = lambda a: t.view_as_complex(a.contiguous()) if is_torch else a; "
COMPLEX += "r = lambda a: t.view_as_real(a) if is_torch else a; "
# It has no public product of 8-bit integers, so it takes one of int64.
EXACTLY = "is_torch = t.__name__ == 'torch'; "


def grid_rows(*modes):
    row = "[F.grid_sample(x, y, '{}', '{}', corners) for corners in (False, True)]"
    rows = (row.format(mode, padding) for mode in modes for padding in ("zeros", "border", "reflection"))
    return "\n".join(row.replace("(x, y,", "(x, y.detach(),") if "nearest" in row else row for row in rows)


@table(
    (
        """
        F.interpolate(x, (4, 9), mode='bicubic'), F.interpolate(x, (1, 8), mode='bicubic', align_corners=True)
        F.interpolate(x, scale_factor=(1.5, 0.75), mode='bicubic')
        F.interpolate(x, scale_factor=1.5, mode='bilinear', recompute_scale_factor=False)
        F.interpolate(x, scale_factor=1.5, recompute_scale_factor=False)
        F.interpolate(x, (3, 11), mode='nearest-exact'), F.interpolate(x, scale_factor=2, mode='nearest-exact')
        F.interpolate(x, (2, 8), mode='bilinear', antialias=True)
        F.interpolate(x, (3, 2), mode='bicubic', antialias=True)
        F.interpolate(x, scale_factor=(1.5, 0.375), mode='bicubic', antialias=True)
        F.interpolate(x, 3, antialias=True)  # refused: antialias only in a smooth mode
        """,
        IMAGES,
    ),
    (grid_rows("nearest", "bilinear", "bicubic"), PLANAR_GRIDS),
    ("F.grid_sample(x, y, align_corners=False)", [(real(2, 2, 4, 5, 6), real(2, 1, 2, 4, 3, low=-1.2, high=1.2))]),
    ("F.grid_sample(x, x)  # refused: and end in 2", [real(1, 1, 2, 3)]),
    (
        "F.affine_grid(x, (x.shape[0], 1, 3, 5), False), F.affine_grid(x, (x.shape[0], 2, 4, 2), True)",
        [real(4, 2, 3), real(1, 3, 4)],
    ),
    ("F.affine_grid(x, (x.shape[0], 1, 3, 1, 2), False)", [real(2, 3, 4)]),
)
def test_sampling(code, samples, every_mode):
    compare(code, samples)


@table(
    *(
        (f"x.scatter_reduce(0, y, z, '{how}'), t.scatter_reduce(x, 0, y, z, '{how}', include_self=False)", SCATTERED)
        for how in ("sum", "prod", "mean", "amax", "amin")
    ),
    ("x.clone().scatter_reduce_(-1, y, z, 'amax')", [(real(2, 3), whole(2, 5, low=0, high=3), real(2, 5))]),
    ("x.scatter_reduce(0, y, z, 'median')  # refused: reduce must be one of", SCATTERED[:1]),
)
def test_scatter_reduce(code, samples, every_mode):
    compare(code, samples)


@table(
    (COMPLEX + "r(t.fft.fft(c(x))), r(t.fft.ifft(c(x), norm='ortho'))", PAIRS),
    (COMPLEX + "r(t.fft.fft(c(x), 4, 0, 'forward')), r(t.fft.ifft(c(x), 9, 0))", PAIRS[-2:]),
    (COMPLEX + "t.fft.irfft(c(x)), t.fft.irfft(c(x), 7, 0, 'ortho')", PAIRS[1:]),
    (COMPLEX + "r(t.fft.rfft(x)), r(t.fft.rfft(x, 8, 0, 'forward'))", REALS),
    ("t.fft.rfft(x, 0)  # refused: the length is 0", REALS[:1]),
    (
        """
        t.stft(x, 8, return_complex=False), t.stft(x, 7, 3, 4, center=False, onesided=False, return_complex=False)
        t.stft(x, 8, 2, 5, y, pad_mode='constant', normalized=True, return_complex=False)
        """,
        [(real(2, 19), real(5)), (real(9, dtype="float64"), real(5, dtype="float64")), (real(3), real(5))],
    ),
    (
        """
        t.hann_window(x.shape[0]), t.hann_window(x.shape[0], False, dtype=t.float64), t.blackman_window(x.shape[0])
        t.hamming_window(x.shape[0]), t.hamming_window(x.shape[0], False, 0.6, 0.4)
        """,
        [real(6), real(1), real(0)],
    ),
)
def test_fourier(code, samples, every_mode):
    compare(code, samples)


def u8(*shape, low=0):
    return whole(*shape, dtype="uint8", low=low, high=256)


def i8(*shape, high=128):
    return whole(*shape, dtype="int8", low=-128, high=high)


@table(
    (
        EXACTLY + "(x.long() @ y.long()).int() if is_torch else t.matmul_integer(x, y)",
        # Sums beyond 2^24, of a length that has blocks, and of one that has none.
        [(u8(2, 3, 5), i8(5, 4)), (u8(2, 900, low=250), u8(900, 3, low=250)), (u8(907, low=250), u8(907, 2, low=250))],
    ),
    (
        EXACTLY + "((x.long() - z) @ (y.long() - u)).int() if is_torch else t.matmul_integer(x, y, z, u)",
        [(u8(2, 3, 5), i8(5, 4), u8(3, 1), i8(4)), (u8(2, 600, low=250), i8(600, 3, high=-120), u8(), i8())],
    ),
    (
        EXACTLY + "F.conv2d(x.long() - z, y.long() - u, None, 2, 1, 1, 2).int() if is_torch else "
        "F.conv_integer(x, y, z, u, 2, 1, 1, 2)",
        [
            (u8(1, 4, 5, 7), i8(6, 2, 3, 3), u8(), i8(6, 1, 1, 1)),
            (u8(1, 160, 4, 4, low=250), i8(2, 80, 3, 3, high=-120), given(0, "uint8"), given(127, "int8")),
        ],
    ),
)
def test_integer_products(code, samples, every_mode):
    compare(code, samples)

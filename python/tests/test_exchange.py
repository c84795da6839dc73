"""Values on their way between tensors, Python and NumPy."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import tarry

BASE = np.arange(24).reshape(2, 3, 4)
LAYOUTS = {
    "row-major": lambda a: a,
    "fortran": np.asfortranarray,
    "strided": lambda a: a[:, ::2, 1:],
    "reversed": lambda a: a[::-1, :, ::-2],
    "broadcast and read-only": lambda a: np.broadcast_to(a[0, 0], (5, 4)),
    "other byte order": lambda a: a.astype(a.dtype.newbyteorder()),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1),
    "rank 0": lambda a: a[1, 1, 1, ...],
    "empty": lambda a: a[:, :0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("make", [tarry.tensor, tarry.from_numpy, tarry.as_tensor])
def test_arrays_of_any_layout(make, layout):
    array = LAYOUTS[layout](BASE.astype(np.float32))
    x = make(array)
    assert (x.shape, x.dtype, x.tolist()) == (array.shape, tarry.float32, array.tolist())
    assert np.array_equal((x + 1).numpy(), array + 1)


@pytest.mark.parametrize("dtype", [each for each in tarry.dtype if each is not tarry.bfloat16])
def test_every_dtype_keeps_its_values(dtype):
    array = BASE.astype(dtype.name)
    for x in tarry.tensor(array), tarry.from_dlpack(array), pickle.loads(pickle.dumps(tarry.tensor(array))):
        assert x.dtype is dtype
        np.testing.assert_array_equal(x.numpy(), array, strict=True)


def test_large_integers_are_exact():
    assert tarry.tensor(2**63 - 1).item() == 2**63 - 1
    assert tarry.tensor([2**64 - 1], dtype=tarry.uint64).tolist() == [2**64 - 1]


@pytest.mark.parametrize("share", [tarry.from_numpy, tarry.from_dlpack])
def test_a_tensor_shares_an_array_and_keeps_it_alive(share, every_mode):
    array = np.zeros((40, 2), np.float32)
    x, alive = share(array.T), weakref.ref(array)
    earlier = x + 1
    array[0, 1] = 5
    x[0] += 2
    assert (x.data_ptr(), array[0].tolist(), x[:, 0].tolist()) == (array.ctypes.data, [2, 5], [2, 5])
    assert earlier.unique().tolist() == [1]
    del array, earlier
    assert alive() is not None
    del x
    assert alive() is None


@pytest.mark.parametrize("share", [tarry.Tensor.numpy, np.asarray, np.from_dlpack])
def test_an_array_shares_a_tensor_and_keeps_it_alive(share, every_mode):
    x = tarry.arange(40.0) * 2
    array = share(x[::2])
    x.add_(1)
    assert (array.ctypes.data, array[:2].tolist()) == (x.data_ptr(), [1, 5])
    del x
    gc.collect()
    tarry.ones(40).eval()
    assert array[-1] == 77


def test_a_read_only_array_is_never_written_to():
    array = np.frombuffer(bytes(8), np.float32)
    assert (tarry.from_numpy(array).add_(1).tolist(), array.tolist()) == ([1, 1], [0, 0])


def test_gradients_do_not_see_the_next_batch_in_a_shared_array():
    batch, w = np.ones(40, np.float32), tarry.ones(40, requires_grad=True)
    (w * tarry.from_numpy(batch)).sum().backward()
    batch[:] = 7
    assert w.grad.unique().tolist() == [1]


def test_arrays_and_numpy_numbers_are_operands():
    x = tarry.ones(2)
    for result in x + np.ones(2, np.float32), np.ones(2, np.float32) + x, np.float64(2) * x, x * np.int8(2):
        assert (type(result), result.dtype, result.tolist()) == (tarry.Tensor, tarry.float32, [2, 2])


def test_copies_keep_the_class_and_the_gradient():
    p, x = tarry.nn.Parameter(tarry.ones(2)), tarry.ones(2, requires_grad=True)
    (p + x).sum().backward()
    twin, other = copy.deepcopy((p, x))
    p.data.zero_()
    assert (type(twin), twin.tolist()) == (tarry.nn.Parameter, [1, 1])
    assert twin.grad.tolist() == other.grad.tolist() == [1, 1]


def test_functions_can_be_pickled_with_the_modules_that_hold_them():
    functions = [tarry.tanh, tarry.absolute, tarry.sum, tarry.concat, tarry.median, tarry.nn.functional.softmax]
    assert pickle.loads(pickle.dumps(functions)) == functions


def test_repr():
    assert repr(tarry.arange(4).view(2, 2)) == "tensor([[0, 1],\n        [2, 3]])"
    assert repr(tarry.tensor(0.5, dtype=tarry.half, requires_grad=True)).endswith("float16, requires_grad=True)")
    assert repr(tarry.tensor([-2.0, 30.0])) == "tensor([-2., 30.])" and repr(tarry.tensor(1e20)) == "tensor(1e+20)"
    assert repr(tarry.Growable((4,), rows=[1.5])) == "tensor([1.5], capacity=4)"
    assert repr(tarry.zeros(0, 3)) == "tensor([], size=(0, 3))"
    assert len(repr(tarry.zeros(1000, 1000))) < 1000


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: tarry.ones(2) + tarry.ones(3), ValueError, r"add: .*\(2\).*\(3\)"),
        (lambda: tarry.ones(2, 3) @ tarry.ones(2, 3), RuntimeError, "matmul"),
        (lambda: tarry.ones(2)[5], IndexError, "5 .* 2"),
        (lambda: tarry.ones(40)[tarry.arange(40) + 1].tolist(), IndexError, "40 .* 40"),
        (lambda: tarry.arange(2).mean(), TypeError, "mean"),
        (lambda: tarry.ones(2) + "a", TypeError, "str"),
        (lambda: tarry.ones(2).item(), ValueError, "2 elements"),
        (lambda: tarry.ones(2, requires_grad=True).argmax().backward(), RuntimeError, "argmax"),
        (lambda: tarry.ones(2, requires_grad=True).numpy(), RuntimeError, "detach"),
        (lambda: tarry.ones(2).bfloat16().numpy(), TypeError, "bfloat16"),
        (lambda: tarry.tensor(np.ones(2, complex)), TypeError, "complex"),
        (lambda: tarry.zeros(2**50).add(1).eval(), MemoryError, "memory"),
        (lambda: tarry.load("/no/such/file"), FileNotFoundError, "no/such/file"),
        (lambda: tarry.set_backend("tpu"), RuntimeError, "tpu"),
    ],
)
def test_errors_are_the_usual_exceptions_with_the_c_message(mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake()


def test_a_growable_is_a_tensor_of_its_current_length(every_mode):
    log = tarry.Growable((1, 2))
    log.push([1, 2])
    first = log.tensor
    log.push(np.array([[3, 4], [5, 6]]))
    log.push(log.sum(0))
    log[0, 0] = 7
    assert (log.tolist(), first.tolist()) == ([[7, 2], [3, 4], [5, 6], [9, 12]], [[7, 2]])
    assert (log @ tarry.ones(2)).tolist() == tarry.cat([log]).sum(1).tolist() == [9, 7, 11, 21]
    log.reserve(50)
    log.truncate(1)
    assert (len(log), log.capacity, log.numpy().tolist(), copy.deepcopy(log).shape) == (1, 50, [[7, 2]], (1, 2))
    assert "capacity" in repr(log)
    with pytest.raises(ValueError, match="push"):
        log.push([1, 2, 3])

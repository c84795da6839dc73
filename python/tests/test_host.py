"""Ctrl-C, cancelling, the random numbers of threads, the warning when LLVM is missing, and a failing transport."""

import os
import signal
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tarry

LENGTH = 1000  # products in a chain: far more than can run in the 50 ms that a signal may go unnoticed


def kernels():
    return tarry.stats()["kernels_run"]


def shift():
    """Rolls the columns by one, so any number of products with it are exact."""
    size = 64 if tarry.get_backend() == "cpu" else 448
    return tarry.eye(size).roll(1, 1).eval()


def chain(x, factor):
    for _ in range(LENGTH):
        x = x @ factor
    return x


@pytest.fixture
def soon():
    """Calls a function on another thread once a few more kernels have run."""
    threads, over = [], threading.Event()

    def start(action):
        def wait(first=kernels()):  # noqa: B008
            while not over.wait(0.001):
                if kernels() > first + 3:
                    action()
                    return

        threads.append(threading.Thread(target=wait))
        threads[-1].start()

    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield start
    over.set()
    for thread in threads:
        thread.join()
    tarry.cancel_clear()
    signal.signal(signal.SIGINT, old)


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def test_ctrl_c_stops_an_evaluation(soon):
    a = shift()
    y = chain(a, a)
    soon(ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        y.eval()
    assert tarry.equal(a @ a, a.roll(1, 1))
    tarry.cancel()
    with pytest.raises(tarry.errors.CancelledError):  # so it is still pending
        y.eval()


def test_ctrl_c_stops_a_compiled_function_that_has_written_in_place(soon):
    a = shift()
    total = tarry.zeros_like(a).eval()
    step = tarry.compile(lambda x: chain(total.add_(x), x))
    before = kernels()
    soon(ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        step(tarry.from_numpy(np.array(a.numpy())))
    assert tarry.equal(total, a)
    assert kernels() - before < LENGTH


def test_a_handler_that_raises_nothing_may_use_tensors_and_the_call_goes_on(soon):
    a, seen = shift(), []
    y, before = chain(a, a), kernels()
    signal.signal(signal.SIGINT, lambda *_: seen.append((kernels() - before, a.sum().item())))
    soon(ctrl_c)
    assert tarry.equal(y.eval(), a.roll(LENGTH, 1))
    assert len(seen) == 1
    assert seen[0][0] < LENGTH
    assert seen[0][1] == len(a)


def test_another_thread_cancels_until_that_is_cleared(soon):
    a = shift()
    y = chain(a, a)
    soon(tarry.cancel)
    with pytest.raises(tarry.errors.CancelledError):
        y.eval()
    assert tarry.is_cancelled()
    with pytest.raises(tarry.errors.CancelledError):  # it could not stay pending, since the array may change
        tarry.from_numpy(np.ones(100)) * 2
    tarry.cancel_clear()
    assert a.sum().item() == len(a)


def draw():
    return tuple(tarry.rand(4).tolist())


def draws_after(seed, pool):
    tarry.manual_seed(seed)
    with ThreadPoolExecutor(1) as fresh:
        return [pool.submit(draw).result(), fresh.submit(draw).result(), pool.submit(draw).result(), draw()]


def test_threads_draw_different_numbers_that_follow_the_main_threads_seed():
    with ThreadPoolExecutor(1) as pool:
        first, other, again = (draws_after(seed, pool) for seed in (123, 124, 123))
    assert len({*first, *other}) == 8
    assert again == first
    tarry.manual_seed(123)
    assert draw() == first[-1]


def test_a_thread_that_seeds_itself_keeps_its_stream():
    tarry.manual_seed(5)
    expected = [draw(), draw()]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tarry.manual_seed, 5).result()
        found = [pool.submit(draw).result()]
        tarry.manual_seed(6)
        assert [*found, pool.submit(draw).result()] == expected


@pytest.mark.parametrize(
    ("backend", "first", "warnings"), [("", "", 1), ("cpu", "", 0), ("", "tarry.set_backend('cpu');", 0)]
)
def test_falling_back_to_the_interpreter_warns_once(backend, first, warnings):
    program = f"import tarry; {first} assert [tarry.ones(50).sum().item() for _ in range(3)] == [50] * 3"
    unusable = os.environ | {"BACKEND": backend, "TARRY_CPU": "no-such-cpu"}
    command = [sys.executable, "-W", "always", "-c", program]
    printed = subprocess.run(command, env=unusable, capture_output=True, text=True, check=True).stderr
    assert printed.count("RuntimeWarning") == warnings
    assert printed.count("the llvm backend is unusable") == warnings


class Request:
    """As MPI's: once Test has reported a failure, Wait succeeds."""

    def Test(self):
        raise RuntimeError("the cable is out")

    def Wait(self):
        pass


def test_a_transports_error_between_kernels_fails_the_step():
    def start_with_twin(kind, memory, *_):
        if kind == tarry._C.COLLECTIVE_ALL_GATHER:
            memory[len(memory) // 2 :] = memory[: len(memory) // 2]
        return Request() if broken else types.SimpleNamespace(Test=list, Wait=list)

    broken, group = False, tarry.distributed.Group()
    group._native = tarry._C.group_new(0, 2, start_with_twin)
    model = tarry.nn.Sequential(*(tarry.nn.Linear(20, 20) for _ in range(3)))
    optimizer = tarry.optim.SGD(model.parameters(), lr=1)
    group.distribute(optimizer, bucket_bytes=1)
    before = [parameter.tolist() for parameter in model.parameters()]
    model(tarry.randn(8, 20)).square().sum().backward()
    broken = True
    with pytest.raises(OSError, match="the cable is out"):
        optimizer.step()
    assert [parameter.tolist() for parameter in model.parameters()] == before

"""The package as a guest in a Python process."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tarry


def test_the_import_loads_no_compiler_and_starts_no_thread():
    program = """if True:
        import os, numpy
        threads = os.listdir("/proc/self/task")
        import tarry
        assert os.listdir("/proc/self/task") == threads
        mapped = open("/proc/self/maps").read()
        assert not [name for name in ("libLLVM", "libcuda", "libnvrtc") if name in mapped]
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text(encoding="ascii").split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_a_million_small_ops_leave_memory_flat():
    def run(x, turns):
        for _ in range(turns):
            x = (x * 2 + 1 - x).view(4) - 1
        return x

    x = run(tarry.ones(4), 20_000)
    before = resident_bytes()
    x = run(x, 200_000)
    assert resident_bytes() - before < 2 << 20
    assert x.tolist() == [1] * 4


def test_other_threads_run_while_kernels_do():
    """Python hands the GIL over only when a call releases it, once its own switches are put off."""
    pending, turns, done = (tarry.arange(1 << 22) % 7).sum(), [], threading.Event()

    def count():
        while not done.wait(1e-4):
            turns.append(tarry.stats()["bytes_live"])

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    counter = threading.Thread(target=count)
    try:
        counter.start()
        for _ in range(1000):
            turns.clear()
            tarry._C.eval([pending])
            if turns:
                break
            pending = (tarry.arange(1 << 22) % 7).sum()
        assert turns
    finally:
        done.set()
        counter.join()
        sys.setswitchinterval(interval)


def test_threads_have_grad_modes_of_their_own():
    w = tarry.ones(40, requires_grad=True)

    def work(number):
        with tarry.set_grad_enabled(number % 2 == 1):
            y = (w * number).sum()
            return y.item(), y.requires_grad, tarry.is_grad_enabled()

    with ThreadPoolExecutor(4) as pool, tarry.no_grad():
        assert list(pool.map(work, range(40))) == [(40 * n, n % 2 == 1, n % 2 == 1) for n in range(40)]


def test_settings(tmp_path):
    folder, threads = tarry.get_cache_dir(), tarry.get_num_threads()
    tarry.set_cache_dir(tmp_path)
    tarry.set_num_threads(3)
    found = tarry.get_cache_dir(), tarry.cache_dir_usage(), tarry.get_num_threads()
    tarry.set_cache_dir(folder)
    tarry.set_num_threads(threads)
    assert found == (str(tmp_path), (0, 0), 3)

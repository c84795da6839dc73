import pytest

import tarry


@pytest.fixture(params=["cpu-eager", "cpu-lazy", "llvm-eager", "llvm-lazy"])
def every_mode(request):
    """Runs a test on each host backend, with the shortcut for tiny ops on and off."""
    backend, mode = request.param.split("-")
    if not tarry.is_available(backend):
        pytest.skip(f"the {backend} backend is not available")
    old_backend, was_eager = tarry.get_backend(), tarry.set_eager(mode == "eager")
    tarry.set_backend(backend)
    yield
    tarry.set_backend(old_backend)
    tarry.set_eager(was_eager)

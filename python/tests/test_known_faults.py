import json
from pathlib import Path

import known_faults
import numpy as np
import pytest

import tarry

EXPECTED = json.loads(Path(known_faults.__file__).with_suffix(".json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", [name for name in vars(known_faults) if name.startswith("case_")])
def test_known_fault(name, every_mode):
    rtol, atol = known_faults.APPROX.get(name, (0, 0))
    for got, want in zip(getattr(known_faults, name)(tarry), EXPECTED[name], strict=True):
        assert (got.dtype.name, list(got.shape)) == (want["dtype"], want["shape"])
        np.testing.assert_allclose(got.tolist(), want["values"], rtol, atol, equal_nan=True)

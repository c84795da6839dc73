import re
from pathlib import Path


def test_the_samples_of_the_manual_run_in_their_order():
    page = (Path(__file__).parents[2] / "docs" / "guide" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["loss"].item() < names["x"].sin().sum(1).var().item() / 4 and names["log"].shape == (4, 2)

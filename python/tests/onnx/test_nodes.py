"""ONNX's own node tests, and the table of operators in the docs."""

import os
from pathlib import Path

import node_tests
import onnx
import pytest

import tarry

TABLE = Path(__file__).parents[3] / "docs" / "reference" / "onnx-operators.md"
LEAST_PASSED = 1820


@pytest.mark.parametrize("form", node_tests.FORMS if os.environ.get("TEST_LONG") else ["plain"])
def test_nothing_is_wrong_and_nearly_all_passes(form):
    assert onnx.__version__ == "1.24.0"
    outcomes = node_tests.run(form=form)
    print({outcome: len(names) for outcome, names in outcomes.items()})
    assert not outcomes["wrong"] and not outcomes["failed"]
    assert all("support" in message for message in outcomes["refused"].values())
    assert len(outcomes["passed"]) >= LEAST_PASSED


def table():
    supported = tarry.onnx.operators()
    lacking = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} - set(supported))
    names = {}
    for name, since in supported.items():
        domain, _, operator = name.rpartition(".")
        names.setdefault((domain or "ONNX", since if domain else max(since, 7)), []).append(operator)
    rows = [f"| {domain} | {since} | {', '.join(each)} |" for (domain, since), each in sorted(names.items())]
    rows.append(f"| ONNX | not supported | {', '.join(lacking)} |")
    return "\n".join(["| domain | from opset | operators |", "| --- | --- | --- |", *rows, ""])


def test_the_docs_list_the_operators():
    """UPDATE_DOCS=1 writes the table."""
    before, _, rest = TABLE.read_text(encoding="utf-8").partition("| domain |")
    _, gap, after = rest.partition("\n\n")
    expected = before + table() + gap[1:] + after
    if os.environ.get("UPDATE_DOCS"):
        TABLE.write_text(expected, encoding="utf-8")
    assert TABLE.read_text(encoding="utf-8") == expected

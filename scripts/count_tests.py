"""Prints `N passed, N failed` for Meson's JSON logs, counting each case of a cmocka or pytest program."""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

CMOCKA_CASE = re.compile(r"^\[ +(OK|FAILED|SKIPPED) +\] (\w+)$", re.MULTILINE)
CMOCKA_OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
PYTEST_SUMMARY = re.compile(r"^[= ]*(\d+ \w+.*) in [\d.]+s\b", re.MULTILINE)
MESON_OUTCOMES = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}


def count_program(result: str, output: str) -> Counter[str]:
    # A set, because cmocka lists the cases that did not pass a second time.
    counts = Counter(CMOCKA_OUTCOMES[outcome] for outcome, _ in set(CMOCKA_CASE.findall(output)))
    for summary in PYTEST_SUMMARY.findall(output):
        for number, outcome in re.findall(r"(\d+) (passed|failed|skipped)", summary):
            counts[outcome] += int(number)
    # A program may have no cases, or fail outside them: by a crash, a leak or a timeout.
    whole = MESON_OUTCOMES.get(result, "failed")
    if not counts or (whole == "failed" and not counts["failed"]):
        counts[whole] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--passed", type=int, default=0, help="other checks that passed")
    parser.add_argument("--failed", type=int, default=0, help="other checks that failed")
    arguments = parser.parse_args()
    counts = Counter(passed=arguments.passed, failed=arguments.failed)
    for path in arguments.logs:
        for line in path.read_text(encoding="utf-8").splitlines():
            program = json.loads(line)
            counts += count_program(program["result"], program["stdout"])
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")


if __name__ == "__main__":
    main()

"""Scores `doctor` on labelled environments: python scripts/score_stacks.py CASES.json

The file is a list of cases. Each has a `name`, its `python`, the variables in `env`, the `driver` and `gpu` to judge
for, a `truth` of "healthy" or "broken", and for a broken one the `causes` that are right. docs/accuracy.md has the
method.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any


def findings_of(case: dict[str, Any]) -> list[dict[str, Any]]:
    """The errors and warnings, in the order in which a user reads them."""
    python = case["python"]
    options = ["--python", python, "--driver", str(case["driver"]), "--gpu", case["gpu"], "--format", "json"]
    variables = {"PATH": f"{os.path.dirname(python)}:/usr/local/bin:/usr/bin:/bin", **case["env"]}
    done = subprocess.run(
        [sys.executable, "-m", "gpucompat", "doctor", *options], env=variables, capture_output=True, check=False
    )
    return [finding for finding in json.loads(done.stdout)["findings"] if finding["severity"] != "note"]


def outcome_of(case: dict[str, Any], findings: list[dict[str, Any]]) -> str:
    if case["truth"] == "healthy":
        return "false error" if any(finding["severity"] == "error" for finding in findings) else "passed"
    if not findings:
        return "missed"
    return "named" if findings[0]["cause"] in case["causes"] else "wrong cause"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    outcomes: Counter[str] = Counter()
    for case in json.loads(parser.parse_args().cases.read_text()):
        findings = findings_of(case)
        outcome = outcome_of(case, findings)
        outcomes[outcome] += 1
        said = ", ".join(f"{one['severity']} {one['cause']} ({one['subject']})" for one in findings)
        print(f"{outcome:12} {case['name']}: {said}")
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())))


if __name__ == "__main__":
    main()

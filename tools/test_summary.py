"""Sums up JUnit reports in one line: what passed, what failed, and what was skipped and why."""

import argparse
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def skip_reason(case: ElementTree.Element, skipped: ElementTree.Element) -> str:
    """CTest and pytest each leave the reason in another place. Only its first clause is kept."""
    printed = re.search(r": Skipped\n(.+)", case.findtext("system-out", ""))
    collected = re.search(r"Skipped: (.+)['\"]\)$", skipped.text or "")
    found = printed or collected
    reason = found[1] if found else skipped.get("message", "no reason given")
    return re.split(r"[.:] ", reason)[0].rstrip(".")


def summary(reports: list[Path]) -> str:
    passed = failed = 0
    reasons: Counter[str] = Counter()
    for report in reports:
        for case in ElementTree.parse(report).iter("testcase"):
            if (skipped := case.find("skipped")) is not None:
                reasons[skip_reason(case, skipped)] += 1
            elif case.find("failure") is not None or case.find("error") is not None:
                failed += 1
            else:
                passed += 1
    why = "; ".join(f"{count}: {reason}" for reason, count in reasons.most_common())
    return f"{passed} passed, {failed} failed, {reasons.total()} skipped" + (
        f" ({why})" if why else ""
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    print(summary(parser.parse_args().reports))

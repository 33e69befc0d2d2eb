"""Search generated systems for violations of the accuracy contract. Exits with 1 if it finds one."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.hard_systems import build_hard_system, check_contract


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2100, help="systems to generate")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--unknowns", type=int, default=4500, help="the typical size")
    arguments = parser.parse_args()
    reports, skipped_count = defaultdict(list), 0
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        family, A, b = build_hard_system(seed, arguments.unknowns)
        if (report := check_contract(seed, A, b)) is None:
            skipped_count += 1
            continue
        reports[family].append(report)
        for violation in report.violations:
            print(f"seed {seed} ({family}): {violation}", flush=True)
    every_report = [report for rows in reports.values() for report in rows]
    print(
        "| Family | Systems | Iterated | `solved` | Violations | Error / estimate | spsolve / SciPy |"
    )
    for family, rows in (reports | {"all": every_report}).items():
        violations, statuses, _, are_iterative, estimate_ratios, scipy_ratios = zip(
            *rows, strict=True
        )
        counts = len(rows), sum(are_iterative), statuses.count("solved"), sum(map(len, violations))
        ratios = f"{max(estimate_ratios):.2g}", f"{max(scipy_ratios):.2g}"
        print("|", " | ".join(map(str, [family, *counts, *ratios])), "|")
    print(f"{skipped_count} more had no reference solution. Statuses of solve:")
    for status, count in Counter(report.status[:60] for report in every_report).most_common():
        print(f"{count:6} {status}")
    return any(report.violations for report in every_report)


if __name__ == "__main__":
    sys.exit(main())

"""Time every public call beside its fastest baseline, and sort the rows by ratio, worst first.

Run ``python -m benchmarks.baselines.interfaces`` on Linux: it reads the peak memory from /proc.
The exit status is 1 if a call fails or gives a wrong result.
"""

import argparse
import sys
import traceback
from dataclasses import dataclass
from importlib import import_module

from ...support.timing import print_header, print_row
from .cases import CASES, Case, Dataset
from .libraries import MISSING_LIBRARIES, MissingLibraryError
from .measurement import Measurement, measure_baseline, measure_call

TOPICS = [
    "fits",
    "batches",
    "predictions",
    "sparse",
    "missing",
    "size_limits",
    "one_column",
    "segments",
    "streams",
    "evaluation",
    "capi",
    "commands",
]
HEADINGS = ["", "ratio", "ms", "fastest baseline", "its ms", "peak MiB", "target"]


@dataclass(frozen=True)
class Row:
    case: Case
    fastkm: Measurement
    baselines: dict[str, Measurement]

    @property
    def fastest_baseline(self) -> str:
        return min(self.baselines, key=lambda name: self.baselines[name].seconds)

    def compute_ratio(self, baseline: str | None = None) -> float:
        return self.baselines[baseline or self.fastest_baseline].seconds / self.fastkm.seconds

    def describe_target(self) -> str:
        """A target of 1 or more includes a ratio of at least 1 to the fastest baseline."""
        if (target := self.case.target) is None:
            return "none"
        baseline = target.baseline if target.baseline in self.baselines else None
        text, ratio = f"{target.ratio:g}×", self.compute_ratio(baseline)
        is_met = ratio >= target.ratio and self.compute_ratio() >= min(target.ratio, 1)
        if baseline not in (None, self.fastest_baseline):
            text += f" {baseline} (is {ratio:.2f}×)"
        if target.peak_mib is not None:
            text = f"{target.peak_mib:,} MiB"
            is_met &= self.fastkm.peak_mib <= target.peak_mib
        return text if is_met else f"**{text}: missed**"

    def format_values(self) -> list[str]:
        pair = self.fastkm, self.baselines[self.fastest_baseline]
        times = [f"{float(f'{1000 * measurement.seconds:.3g}'):,g}" for measurement in pair]
        peaks = " vs. ".join(f"{m.peak_mib:,.0f}" for m in pair if m.peak_mib is not None)
        values = [f"{self.compute_ratio():.2f}×", times[0], self.fastest_baseline, times[1], peaks]
        return [self.case.name, *values, self.describe_target()]


def measure_case(case: Case, duration: float) -> Row:
    with Dataset(case.shape) as data:
        calls = case.prepare(data)
        actual = measure_call(calls.fastkm, duration)
        baselines = {
            name: measure_baseline(call, duration) for name, call in calls.baselines.items()
        }
        calls.check(actual.result, next(iter(baselines.values())).result)
    without_results = {name: m._replace(result=None) for name, m in baselines.items()}
    return Row(case, actual._replace(result=None), without_results)


def select_cases(filters: list[str], include_huge: bool) -> list[Case]:
    for topic in TOPICS:
        import_module(f".{topic}", __package__)

    def is_match(case: Case, text: str) -> bool:
        topic = case.prepare.func.__module__.rpartition(".")[2]
        return text == topic or text.lower() in case.name.replace("`", "").lower()

    return [
        case
        for case in CASES
        if (include_huge or not case.is_huge)
        and (not filters or any(is_match(case, text) for text in filters))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", help=f"part of a row's name, or one of {TOPICS}")
    parser.add_argument("--huge", action="store_true", help="include rows that take minutes")
    parser.add_argument("--list", action="store_true", help="print only the rows' names")
    parser.add_argument("--seconds", type=float, default=0.1, help="duration of each measurement")
    options = parser.parse_args()
    if not (cases := select_cases(options.filters, options.huge)):
        parser.error(f"no row matches {options.filters}")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0

    rows, failures = [], []
    for case in cases:
        try:
            rows.append(measure_case(case, options.seconds))
            print(*rows[-1].format_values(), sep=" | ", file=sys.stderr)
        except MissingLibraryError as error:
            print(f"{case.name}: skipped, because {error}", file=sys.stderr)
        except Exception:
            failures.append(case.name)
            print(f"{case.name}: FAILED\n{traceback.format_exc(limit=-3):.2000}", file=sys.stderr)

    print_header(HEADINGS)
    for row in sorted(rows, key=Row.compute_ratio):
        print_row(row.format_values())
    for title, names in {"Not installed": MISSING_LIBRARIES, "Failed": failures}.items():
        if names:
            print(f"\n{title}: {'; '.join(names)}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

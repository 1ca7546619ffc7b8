"""Run the named benchmarks, or all of them, each in a separate process."""

import argparse
import subprocess
import sys
import time

from benchmarks.measure import ROOT, SHARED, get_children_cpu_seconds, print_table

SPEED_BENCHMARKS = [
    "vmd",
    "commands",
    "importing",
    "gridded",
    "regional_speed",
    "poa_fit",
    "prophet_speed",
    "ghmm_speed",
    "pages",
    "explanations",
    "backtest_speed",
    "reports",
]
ACCURACY_BENCHMARKS = [
    "accuracy",
    "prophet_accuracy",
    "ghmm_accuracy",
    "alert_replay",
    "false_alarms",
    "demo_seeds",
    "dispersion",
    "attainment",
    "normalization",
]
OPERATION_BENCHMARKS = ["long_history", "distributed", "soak", "weather_soak"]
ALL_BENCHMARKS = [*SPEED_BENCHMARKS, *ACCURACY_BENCHMARKS, *OPERATION_BENCHMARKS]


def run_benchmark(name, flags):
    """Run the module `benchmarks.<name>` with `flags`, and return a table row with its outcome and duration."""
    wall_start = time.perf_counter()
    cpu_start = get_children_cpu_seconds()
    process = subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags], cwd=ROOT)
    seconds = round(time.perf_counter() - wall_start)
    cpu_seconds = round(get_children_cpu_seconds() - cpu_start)
    outcome = "failed" if process.returncode else "finished"
    print(f"\n{name} {outcome} after {seconds} s.", flush=True)
    return {"Benchmark": name, "Outcome": outcome, "Seconds": seconds, "CPU s": cpu_seconds}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ALL_BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="use small inputs, whose results differ from the docs")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in ALL_BENCHMARKS:
            parser.error(f"There is no benchmark named {name}. Choose from {', '.join(ALL_BENCHMARKS)}.")
    if not SHARED.is_dir() and arguments.names != ["accuracy"]:
        sys.exit(f"Every benchmark but `accuracy` reads {SHARED}. docs/benchmark-data.md says what belongs there.")
    flags = ["--quick"] if arguments.quick else []
    rows = [run_benchmark(name, flags) for name in arguments.names or ALL_BENCHMARKS]
    print_table(f"The benchmarks took {sum(row['Seconds'] for row in rows) / 60:.1f} minutes", rows)
    sys.exit(1 if any(row["Outcome"] == "failed" for row in rows) else 0)


if __name__ == "__main__":
    main()

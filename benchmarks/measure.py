"""Measure time and peak memory, and print tables. Every benchmark uses this module."""

import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = Path(os.environ.get("BENCH_DATA") or ROOT.parent / "shared")
ARCHIVE_2023 = SHARED / "data" / "china_cities_2023.zip"
ARCHIVE_2022_2025 = SHARED / "data" / "china_cities_2022_2025.zip"
AIRQ = Path(sys.executable).with_name("airq")
# The peers have a separate virtual environment, which `make bench` creates.
PEER_PYTHON = ROOT / ".peers" / "bin" / "python"
# A quick run only checks that a benchmark works. Its inputs are too small to reproduce the figures in the docs.
QUICK = "--quick" in sys.argv
# Environment variables that shorten training in quick runs.
QUICK_TRAINING_VARIABLES = {f"AIRQ_MODELS__POA_VMD_LSTM__{name}": "2" for name in ("EPOCHS", "PELICANS", "ROUNDS")}


@dataclass(frozen=True)
class Cost:
    seconds: float  # wall-clock
    cpu_seconds: float
    peak_mb: float  # resident memory
    output: str = ""  # a command's standard output


def measure_fastest_call(function, repeats=5):
    """Call `function` `repeats` times, and return the fastest call's `Cost`, with this process's peak memory so far."""
    timings = []
    for _ in range(repeats):
        wall_start = time.perf_counter()
        cpu_start = _get_total_cpu_seconds()
        function()
        timings.append((time.perf_counter() - wall_start, _get_total_cpu_seconds() - cpu_start))
    seconds, cpu_seconds = min(timings)
    return Cost(seconds, cpu_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def run_command(*command, check=True, keep_output=True, **variables):
    """Run `command` in a new process with extra environment `variables`, and return its `Cost`.

    With `check`, exit if the command fails. A child's reported peak memory is never below this process's, so pass
    `keep_output=False` for a command with large output.
    """
    arguments = [str(argument) for argument in command]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    start_time = time.perf_counter()
    with subprocess.Popen(arguments, env=environment, cwd=ROOT, stdout=subprocess.PIPE, text=True) as child:
        output = "".join(line for line in child.stdout if keep_output)  # drains the pipe in either case
        _, status, usage = os.wait4(child.pid, 0)
    if check and status:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{output}")
    return Cost(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def build_city_options(cities):
    """Return the command-line arguments `--city CITY` for each of `cities`."""
    return [argument for city in cities for argument in ("--city", city)]


def pin_to_one_core():
    """Restrict this process and its children to one core. A peer's spinning threads would inflate its CPU time."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def clear_settings_variables():
    """Delete every AIRQ_ and PREFECT_ environment variable, so that no real installation is affected."""
    for name in [name for name in os.environ if name.startswith(("AIRQ_", "PREFECT_"))]:
        del os.environ[name]


def print_table(title, rows):
    """Print `title` and a Markdown table of `rows`, which are dictionaries with the same keys."""
    header = list(rows[0])
    lines = [header, ["---"] * len(header)]
    lines += [[_format_cell(row[name]) for name in header] for row in rows]
    print(f"\n## {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def _format_cell(value):
    """Format a float to four significant digits, or as an integer from 1,000 up. Format other values with `str`."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def get_children_cpu_seconds():
    """Return the user and system CPU time of all child processes that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime


def _get_total_cpu_seconds():
    """Return the CPU time of this process and of its ended children."""
    return time.process_time() + get_children_cpu_seconds()

"""Time VMD and the pelican search against vmdpy, fast-vmdpy and vmdrs-py, each in a separate process."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import PEER_PYTHON, QUICK, measure_fastest_call, print_table, run_command
from benchmarks.real_data import read_archive_pm25

CITIES = ["北京", "天津", "唐山", "保定", "太原", "济南", "郑州", "西安", "武汉", "成都"]
SERIES_LENGTHS = (168,) if QUICK else (168, 720, 2000, 8760, 87600)
SEARCHED_HOURS = 168 if QUICK else 2000
MODE_COUNT = 8
ALPHA = 672
PEER_MODULES = {"vmdpy": "vmdpy", "fast-vmdpy": "fast_vmdpy", "vmdrs-py": "vmdrs_py"}
# vmdpy keeps every iterate, which takes over 12 GB for ten years.
MAX_PEER_LENGTHS = {"vmdpy": 8760}
SAMPLED_CALL_COUNT = 20

# Arguments: a module name, a series file, then "modes,alpha" pairs. Repeats all pairs for one second, then prints their
# lowest CPU time and the peak memory in kB. The parent process cannot measure a child's peak that is below its own.
TIMING_SCRIPT = """
import importlib, sys, time
import numpy as np
module_name, path, *pairs = sys.argv[1:]
module = importlib.import_module(module_name)
series = np.load(path)
if not getattr(module, "NUMBA_AVAILABLE", True):
    sys.exit("Install fast-vmdpy[accelerate] among the peers: it is slower without Numba.")
def compute_modes(values, mode_count, alpha):
    if hasattr(module, "decompose"):
        return module.decompose(values, mode_count, alpha).modes
    return module.VMD(values, float(alpha), 0.0, mode_count, 0, 1, 1e-7)[0]
compute_modes(series[:100], 2, 100)  # triggers JIT compilation
timings = []
while sum(timings) < 1:
    start_time = time.process_time()
    for pair in pairs:
        modes = compute_modes(series, *map(int, pair.split(",")))
    timings.append(time.process_time() - start_time)
np.save(path + ".modes.npy", modes)
print(min(timings), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure_decomposition(python, module_name, series, parameter_pairs=((MODE_COUNT, ALPHA),)):
    """Decompose `series` with each (modes, alpha) in `parameter_pairs`, using `module_name` in a new `python` process.

    Returns:
        The total CPU seconds, the process's peak memory in MB, and the last pair's modes [mode, hour].
    """
    pair_arguments = [f"{mode_count},{alpha}" for mode_count, alpha in parameter_pairs]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "series.npy"
        np.save(path, series)
        cost = run_command(python, "-c", TIMING_SCRIPT, module_name, path, *pair_arguments)
        seconds, peak_kb = map(float, cost.output.split())
        return seconds, peak_kb / 1024, np.load(f"{path}.modes.npy")


def compare_decompositions(series):
    """Return a table row with the time and memory that each implementation takes to decompose `series`."""
    seconds, peak_mb, modes = measure_decomposition(sys.executable, "airq_core.numerics.vmd", series)
    row = {"Samples": len(series), "Ours, ms (MB)": f"{1000 * seconds:.3g} ({peak_mb:.0f})"}
    peer_seconds = {}
    max_difference = "–"
    for name, module_name in PEER_MODULES.items():
        if len(series) > MAX_PEER_LENGTHS.get(name, len(series)):
            row[name] = "not run"
            continue
        peer_seconds[name], peer_peak_mb, peer_modes = measure_decomposition(PEER_PYTHON, module_name, series)
        row[name] = f"{1000 * peer_seconds[name]:,.1f} ({peer_peak_mb:,.0f})"
        if name == "vmdpy":
            max_difference = float(np.abs(peer_modes - modes).max())
    return row | {
        "× vmdpy": round(peer_seconds["vmdpy"] / seconds) if "vmdpy" in peer_seconds else "–",
        "× the fastest": round(min(peer_seconds.values()) / seconds),
        "Largest difference from vmdpy": max_difference,
    }


def compare_searches(series):
    """Return a table row with the time of a pelican search on `series`, and vmdpy's, extrapolated from a sample."""
    from airq_core.numerics.vmd import decompose
    from airq_core.numerics.vmd_tuning import tune_vmd_parameters

    calls = []

    def compute_and_record_modes(values, modes, alpha):
        calls.append((modes, alpha))
        return decompose(values, modes, alpha).modes

    tune_vmd_parameters(series, np.random.default_rng(0), compute_modes=compute_and_record_modes)
    cost = measure_fastest_call(lambda: tune_vmd_parameters(series, np.random.default_rng(0)), repeats=2)
    sample = np.random.default_rng(0).permutation(calls)[:SAMPLED_CALL_COUNT]
    sample_seconds, peer_peak_mb, _ = measure_decomposition(PEER_PYTHON, "vmdpy", series, sample)
    peer_seconds = sample_seconds * len(calls) / len(sample)
    return {
        "Distinct decompositions": len(calls),
        "Ours, CPU s": cost.cpu_seconds,
        f"vmdpy, CPU s (scaled from {len(sample)} of them)": peer_seconds,
        "vmdpy, MB": round(peer_peak_mb),
        "Ratio": round(peer_seconds / cost.cpu_seconds),
    }


def main():
    # Concatenate one year of ten cities to get ten years, rotated to start at the paper's period in Beijing.
    concatenated = read_archive_pm25(CITIES).ffill().bfill().to_numpy().T.ravel()
    series = np.roll(concatenated, -31 * 24)
    rows = [compare_decompositions(series[:length]) for length in SERIES_LENGTHS]
    print_table(f"VMD of hourly PM2.5, {MODE_COUNT} modes: CPU time", rows)
    print_table(f"A Pelican search, 20 by 20, on {SEARCHED_HOURS:,} hours", [compare_searches(series[:SEARCHED_HOURS])])


if __name__ == "__main__":
    main()

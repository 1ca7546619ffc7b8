"""Run the demonstration with seeds 0 to 4, and report when each first warns of orange or red.

No forecast depends on later days, so each replay stops on the morning after the episode's second day. `--quick`
runs one seed.
"""

import re
import subprocess
import sys

from benchmarks.measure import QUICK, ROOT, print_table

SHORT_DEMO = (
    "from airq_app.demo import recording; recording.EPISODE_DAYS = 2; from airq_app.cli.main import main; main()"
)


def run_demo(seed):
    """Return a table row with the demonstration's own sentence about its first orange or red warning."""
    command = [sys.executable, "-c", SHORT_DEMO, "demo", "--no-serve", "--seed", str(seed)]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return {"seed": seed, "outcome": re.search(r"^北京: (.*orange or red warning.*)$", output, re.MULTILINE)[1]}


if __name__ == "__main__":
    print_table("Beijing, December 2016", [run_demo(seed) for seed in range(1 if QUICK else 5)])

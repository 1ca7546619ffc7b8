"""Write the files that the product imports for a task, and print their paths.

python -m benchmarks.evaluation.prepare TASK DIRECTORY
"""

import sys
from pathlib import Path

from benchmarks.evaluation.tasks import TASKS

if __name__ == "__main__":
    task_name, directory = sys.argv[1:]
    print(*TASKS[task_name].dataset.write_files(Path(directory)), sep="\n")

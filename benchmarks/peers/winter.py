"""Time LightGBM's fit on the winter task, or Chronos-2's ten-day forecast of every city with covariates.

Runs in the peers' virtual environment. Its argument is the peer's name, and it prints CPU seconds.
"""

import sys
import time
from dataclasses import replace

from benchmarks.evaluation.tasks import TASKS
from benchmarks.peers.with_guidance import PEERS, GuidedData
from benchmarks.peers.without_guidance import load_chronos_pipeline


def main(peer_name):
    task = TASKS["winter"]
    if peer_name == "chronos-2":
        task = replace(task, leads=range(10), cities=tuple(task.dataset.read_observations()["pm25"]))
        load_chronos_pipeline()  # the loading is not timed
    data = GuidedData.from_task(task)
    start_time = time.process_time()
    PEERS[peer_name](data, task.origins[:1])
    print(time.process_time() - start_time)


if __name__ == "__main__":
    main(sys.argv[1])

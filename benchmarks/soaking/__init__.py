"""The simulated environment, the checks and the disk estimate of `benchmarks.soak`."""

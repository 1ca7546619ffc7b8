"""One calibrated estimate of the weather, from any number of forecast sources or, in training, from observed weather.

The networks never read a source directly. They read the expected true anomaly of each field and its reliability, so
what they learn from one source, or from simulated forecasts, holds for any other.

| Module | Job |
|---|---|
| `skill` | The error model of each source: bias, amplitude, and correlation with the true weather by lead |
| `estimation` | Fitting that model to the stored forecasts and observed weather |
| `fusion` | Combining sources and their earlier issues according to their skill |
| `simulation` | Adding forecast errors to observed weather |
"""

"""The networks' inputs: `observed` computes them from observations, and `guidance` from other systems' forecasts.

An anomaly is a value minus its rolling mean. `place_indices` is always an [origin, selected place] array of indices
into `History.cities`, and results have one row for each of its elements, in C order.
"""

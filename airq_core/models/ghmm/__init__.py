"""Daily AQI from a Gaussian hidden Markov model on a rolling window, by matching the last day with earlier ones.

Departures from the paper:

- Equation 4 adds y(i + 1) − y(i). With the printed sign it moves the wrong way, and loses to persistence.
- Changes are in logarithms, because they grow with the level, and a forecast must not become negative.
- Days also match by their anomaly from the 30-day level, because ΔP ties whenever a state is certain.
- 100 days are matched. The paper gives no number, and 10 only equal persistence.
- The distance is clipped, because equation 3 takes its logarithm and ΔP can be zero.
- State probabilities are filtered. Smoothed ones depend on the next day, which the last day lacks.
- Six days are forecast instead of one, each from the change over that many days.
- States and inputs are selected on earlier days. The paper seems to select them on its test month.
- Inputs come from a forward search instead of fixed lists, because the useful ones differ between cities.
- The direct mode is the default, because the indirect one had the higher error over 30 cities in 2017 and 2018.
"""

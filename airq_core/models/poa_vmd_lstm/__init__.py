"""POA–VMD–LSTM: hourly PM2.5 from the modes of each trailing window.

Departures from the paper:

- Only trailing windows are decomposed. The paper decomposes the whole series, so its inputs contain the future.
- The residual is an input too, because the modes do not sum to the series.
- The Pelican moves follow Trojovský and Dehghani (2022), because equations 7 and 9 leave constants undefined.
- The fitness is the lowest entropy among the modes. The paper does not say how they are combined.
- One LSTM reads all modes. Without the leak, one for each mode loses to persistence in the paper's three cities.
- One network with one layer of 32 units serves all cities. The paper's layers are slower and no more accurate.
- All 72 leads are output at once, instead of one hour.
- Logarithms, the level, the daily cycle and the hour are added, because little else is informative days ahead.
"""

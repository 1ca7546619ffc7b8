"""Score `prophet-lstm` against persistence in the 30 daily cities in 2018, with a long history and with a short one."""

from datetime import datetime

import numpy as np

from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS
from airq_core.studies.prophet_lstm.experiment import ServiceBacktest, drop_days_before
from airq_core.studies.prophet_lstm.tables import compute_lead_errors
from airq_core.verification.scores import mae
from benchmarks.measure import print_table
from benchmarks.real_data import read_daily_histories

# The first day of history, and the first and last days that are forecast.
CASES = {
    "four years of history, all of 2018": (datetime(2014, 1, 1), datetime(2018, 1, 1), datetime(2018, 12, 31)),
    "120 days of history, October to December 2018": (
        datetime(2018, 10, 1) - 120 * DAY,
        datetime(2018, 10, 1),
        datetime(2018, 12, 31),
    ),
}


def pool_backtests(backtests):
    """Concatenate the days of several cities' `backtests` into one, which has no model."""
    return ServiceBacktest(
        model=None,
        service=np.concatenate([backtest.service for backtest in backtests]),
        persistence=np.concatenate([backtest.persistence for backtest in backtests]),
        observed=np.concatenate([backtest.observed for backtest in backtests]),
    )


def count_wins(backtest):
    """Count the pollutants on which the model's MAE at lead 0 is below that of persistence."""
    win_count = 0
    for index in range(len(POLLUTANTS)):
        observed = backtest.observed[:, 0, index]
        if mae(backtest.service[:, 0, index], observed) < mae(backtest.persistence[:, 0, index], observed):
            win_count += 1
    return win_count


def main():
    histories = dict(read_daily_histories())
    for case, (history_start, first_day, last_day) in CASES.items():
        backtests = [
            ServiceBacktest.from_history(drop_days_before(history, history_start), city, first_day, last_day)
            for city, history in histories.items()
        ]
        pooled = pool_backtests(backtests)
        rows = [{"Lead": lead} | row for lead in (0, 1, 5) for row in compute_lead_errors(pooled, lead)]
        print_table(f"prophet-lstm MAE, over all cities' days: {case}", rows)
        win_count = sum(count_wins(backtest) for backtest in backtests)
        pair_count = len(backtests) * len(POLLUTANTS)
        print(f"\nAt lead 0 it beats persistence on {win_count} of {pair_count} pairs of city and pollutant.")


if __name__ == "__main__":
    main()

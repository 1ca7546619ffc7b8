"""Prophet–LSTM: daily concentrations of the six pollutants, and their AQI.

Where the paper is ambiguous or silent:

- Both forms are built. Its abstract describes the residual form, and sections 2.5 and 2.6 the weighted one.
- "Improved PSO" is undefined, so it is taken as the time-varying swarm of `numerics.particle_swarm`.
- The trend is linear by default, because the paper gives no capacity for its logistic curve.
- Holidays are three spans around the Spring Festival and one term for all others, since each occurs once a year.

Departures from the paper, which `studies.prophet_lstm` does not make:

- Logarithms and absolute error replace min–max scaling and squared error, because episodes are multiplicative.
- One network reads all six pollutants and outputs all six days, because one pollutant predicts another.
- The LSTM is small, strongly penalised and paired with a linear layer, because a larger one overfits one city.
- The networks and the weighted form's Prophet start from the recent level, which drifts between fits.
- The trend is constant after the fit, and the yearly cycle needs every month, because both extrapolate badly.
- The residual form is kept until there are 180 validation days, because one season's weights fail in the next.
- Three changepoint ranges are tried instead of ten, because the validation error barely varies above 0.4.
"""

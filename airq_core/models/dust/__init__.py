"""The dust model: the probability that dust reaches a place, from the coarse particles observed around it.

`features` summarises the observations in the `regions` around each place, and `guidance` adds forecast wind and PM.
`model` maps the features to probabilities with a physical `prior`, plus a correction that `training` learns.
`samples` turns those into hourly PM10, and `upwind` names the cities that have dust.
It is not a member of the blend: `airq_core.forecasting.dust` applies it to the published forecast.
"""

"""Turn the members' forecasts into the published forecast. The service and backtests share all but `issuing`.

`loading` reads the serving fits, and `members` runs them. `blend` combines their forecasts with `weights`, and adds
prediction `intervals` and `exceedance` probabilities. `dust` and `colours` add those of dust and of warning colours.
`publication` runs those steps, `provenance` records what the result is based on, and `issuing` stores it.

`attribution` splits a daily issue into factors, which `explanation` describes. `analogs` finds similar past episodes,
and `scenarios` forecasts again with altered guidance.
"""

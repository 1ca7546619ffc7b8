"""The margins within which a threshold or colour that has fired still holds, so that an alert does not oscillate."""

# A level holds while the central value stays above this fraction of it.
HOLDING_FRACTION = 0.85
# It also holds while it keeps this probability on any of the first HOLDING_DAYS days, counted from today, because a
# warning is lifted only for 36 clear hours.
HOLDING_PROBABILITY = 0.2
HOLDING_DAYS = 3
# Red fires days ahead, at a probability that varies from run to run. So it holds while any day in the horizon has this.
RED_HOLDING_PROBABILITY = 0.1

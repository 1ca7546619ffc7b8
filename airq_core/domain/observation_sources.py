"""The sources of observations, in order of precedence."""

# Where sources disagree, the earlier one in this tuple wins. Within one source, the later arrival wins.
# The modules that fetch the feeds are registered in `airq_core.sources.registry`.
OBSERVATION_SOURCES = (
    "audited",  # a file imported with --audited
    "cnemc",  # CNEMC's own city value
    "archive",  # the archive's copy of that value
    "hours",  # a daily value averaged from its hours
    "aqistudy",
    "file",  # any other table of city values
    "stations",  # our average of a city's stations, from CNEMC's feed
    "tianqihoubao",
)

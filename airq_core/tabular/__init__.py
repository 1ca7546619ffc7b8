"""The one parser of headings, units, numbers and times, for files and DataFrames alike. It performs no I/O.

spellings         the accepted spellings of each heading. Add a spelling here
units             the accepted units of each variable, and their conversion. Add a unit here
headings          parses one heading into a `Column`
column_selection  selects among several columns that hold the same variable
column_flags      formats the `--column` flags that error messages suggest
cells, numbers    parse the text of numeric cells
time_text, times  parse one date or time, and whole columns of them
availability      when a model run's output became available
schemas           the columns and dtypes of the tables that sources produce and the store accepts
dataframes        converts a user's DataFrame to one of those schemas
validation/       checks ranges, fill values and units
"""

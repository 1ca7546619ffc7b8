"""The one reader of users' tables: bytes in, validated rows out, with no database access. Start at `reader`.

The stages, in order:

containers        iterates over the files in directories and zips, within `limits`
grid_formats      recognizes NetCDF and GRIB, which `airq_core.sources.gridded` reads instead
sheets            decodes a text file, or a workbook through `workbooks`, into rows of cells
isd_lite          gives NOAA's ISD-Lite a header, and hourly precipitation
blocks            groups the rows under their title and header, which `header_parser` finds
tokenizer         encodes a block's columns as codes and distinct texts
layouts/          converts a block to a `RowBatch`. Add a file layout here
providers         the headings and units of particular weather providers. Add a provider here
places            finds the city of a table or row
value_validation  applies `airq_core.tabular.validation`, and suggests flags
spool             buffers the batches on disk
aggregation       merges duplicate rows, and averages stations into their city

`options` holds the user's input to these stages, and `diagnostics` their output for the summary.
Headings, units, numbers and times are parsed by `airq_core.tabular`.
"""

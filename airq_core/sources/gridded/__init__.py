"""The reader of NetCDF and GRIB files, with no database access. `sources.imports.grid_stage` drives it.

A file is first reduced to `Field`s, each of which holds one quantity at the installation's places:

reader         opens a file, and selects the module for its format
wrf, ioapi     the conventions of WRF's and CMAQ's NetCDF, over `netcdf` and `netcdf_size`
cf/            other NetCDF, by the CF conventions
grib           GRIB 1 and 2
producers      names the centre or model behind a GRIB or CF file
sampling       locates the places in a grid, and interpolates at them
fields         the types that these modules exchange

The fields of one run may come from many files, so they are then combined:

field_spool    buffers them on disk, by run
assembly       overlays nested domains, derives wind and humidity, and selects the hours that get a row
accumulations  converts running totals and buckets to the amount of each step
rows           validates the result, and converts it to rows
field_codec    serializes a run's fields, for the next import of the same run

Names and units are in `airq_core.tabular.model_variables`. Import this package late: its libraries load slowly.
"""

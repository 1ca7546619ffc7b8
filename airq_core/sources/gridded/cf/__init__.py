"""NetCDF by the CF conventions, as ERA5, CAMS and converted GRIB follow them. xarray decodes packing and times.

reader             yields the fields of a file
variables          identifies the quantity of each variable, and selects its level
grid               finds the latitudes and longitudes
runs               finds the times, and tells analyses from forecasts
forecast_evidence  recognizes a forecast that is not labelled as one
periods            determines the period over which precipitation and radiation are summed
"""

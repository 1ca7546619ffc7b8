"""Storing of users' files as one batch that can be undone. `airq_core.sources.files` parses them.

importer         `import_paths` and `revert_import`
read_stage       reads every file into a spool, and records which were refused
grid_stage       samples NetCDF and GRIB at the places, and assembles their runs into rows
grid_undo        reassembles a run after one of its parts is undone
store_stage      aggregates and saves the spooled rows
stored_values    compares a file with what is already stored
pressure_levels  finds files whose pressure is at another level than the rest of its series
source_names     matches model names to stored guidance sources
summary          the outcome and its text
progress         rate-limited progress messages
"""

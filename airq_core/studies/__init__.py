"""The papers' own comparisons. The service imports nothing from here.

To add one, define `STUDY` in `<name>/study.py`, and add the name to `Paper` in `airq_app.cli.reproduce`.
"""

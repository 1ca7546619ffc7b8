"""Run the command line with `python -m airq_app`."""

from airq_app.cli.main import main

main()

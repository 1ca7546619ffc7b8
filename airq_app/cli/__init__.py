"""The `airq` command. Commands import their dependencies lazily, so that `airq --help` stays fast.

A command function's docstring is its `--help` text, and its parameter names are its option names.
"""

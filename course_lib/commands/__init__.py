"""One module for each subcommand: its docstring is its help, and it has `configure` and `run`.

Each imports what is slow inside `run`, so that `course --help` is quick.
"""

"""The subcommands of benchmark.py. Each module has `add_arguments` and `run`."""

"""Compare jaxsmo with other libraries. `benchmark.py COMMAND --help` describes each command."""

import argparse
import importlib
import sys

COMMANDS = (
    *("first-fits", "fits", "summary", "compilation", "tuning", "linear-svc", "linear-solvers"),
    *("small-models", "features", "corners", "reading", "tables", "text", "embeddings"),
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    command = parser.parse_args(sys.argv[1:2]).command
    # Only this command's module is imported, as each needs other optional packages.
    module = importlib.import_module(f"benchmarks.{command.replace('-', '_')}")
    parser = argparse.ArgumentParser(
        f"benchmark.py {command}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    module.add_arguments(parser)
    module.run(parser.parse_args(sys.argv[2:]))


if __name__ == "__main__":
    main()

"""`python -m jaxsmo`."""

from jaxsmo.cli import main

main()

"""Lets `python -m bookables` run the `bookables` command."""

from bookables.cli import main

main()

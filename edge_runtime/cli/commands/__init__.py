"""A file for each command, named as the command is. It defines `command`: a function, or a Typer of subcommands.

All of them are imported for `--help`, so each imports what is heavy inside its function.
"""

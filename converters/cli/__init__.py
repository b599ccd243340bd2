"""The `fundus-convert` command. Each file in `commands/` parses, calls and prints."""

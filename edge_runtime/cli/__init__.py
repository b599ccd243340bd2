"""The `fundus-edge` command. Each file in `commands/` parses, calls and prints."""

"""The daemon's settings: one TOML file, in which every key is optional. docs/daemon.md lists them."""

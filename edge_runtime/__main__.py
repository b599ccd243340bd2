"""`python -m edge_runtime` is `fundus-edge`."""

from edge_runtime.cli.main import app

if __name__ == "__main__":
    app(prog_name="fundus-edge")

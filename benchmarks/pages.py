"""Writes measured figures into the docs, between `<!-- name -->` and `<!-- end of name -->`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def show(blocks: Mapping[str, str], page: str | None) -> None:
    """Prints each, and puts it into the page if there is one."""
    for name, text in blocks.items():
        print(text, flush=True)
        if page:
            rewrite(page, name, text)


def rewrite(page: str, name: str, text: str) -> None:
    block = re.compile(f"(?<=<!-- {name} -->\n).*(?=<!-- end of {name} -->)", re.DOTALL)
    changed, count = block.subn(lambda _: text, (DOCS / page).read_text("utf-8"))
    if count != 1:
        raise SystemExit(f"{page} has no block '{name}'")
    (DOCS / page).write_text(changed, "utf-8")

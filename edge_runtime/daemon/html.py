"""The templates of the status page and the visit report."""

import jinja2

from edge_runtime.ledger.records import local_time

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("edge_runtime.daemon"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["local"] = local_time
_TEMPLATES.filters["words"] = lambda code: code.replace("_", " ")


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)

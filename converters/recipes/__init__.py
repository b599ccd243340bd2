"""Recipes to start from."""

import json
from pathlib import Path
from string import Template

_VIEWS = {
    "glaucoma": ("disc", '{ region = "disc", size = 224, span = 2.0 }'),
    "macula": ("macula", '{ region = "macula", size = 224, span = 4.0 }'),
}
_WHOLE_FIELD = ("macula", '{ region = "field", size = 512 }')


def system_recipe(letter: str) -> str:
    return Path(__file__).with_name(f"system-{letter}.toml").read_text("utf-8")


def one_model_recipe(checkpoint: str, architecture: str | None, finding: str) -> str:
    region, view = _VIEWS.get(finding, _WHOLE_FIELD)
    line = f"architecture = {_quoted(architecture or 'resnet50')}  # a torchvision or timm name, or module:factory"
    holds_its_own = architecture is None and checkpoint.lower().endswith((".onnx", ".pt2"))
    return Template(Path(__file__).with_name("one-model.toml").read_text("utf-8")).substitute(
        checkpoint=_quoted(checkpoint),
        architecture=f"# {line}" if holds_its_own else line,
        view=view,
        finding=finding,
        region=_quoted(region),
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # TOML's escapes include JSON's

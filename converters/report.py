"""What a conversion chose and measured, for people."""

from rich import box
from rich.console import Console
from rich.table import Table

from converters.build import Conversion


def print_report(conversion: Conversion, console: Console) -> None:
    bundle, figures = conversion.bundle, conversion.bundle.manifest.parity
    models = Table("Model", "Form", "MB", "Original ms", "OpenVINO ms", "ONNX Runtime ms", box=box.SIMPLE_HEAD)
    for name, model in bundle.manifest.models.items():
        choice = conversion.choices.get(name)
        form = choice.form.summary if choice else f"{model.precision}, from the base"
        times = [f"{each:.1f}" for each in choice.milliseconds.values()] if choice else []
        models.add_row(name, form, f"{len(bundle.graphs[name]) / 1e6:.1f}", *times)
    first = next(iter(figures.values()))
    parity = Table(f"Against the originals, {first.photographs} photographs", *figures, box=box.SIMPLE_HEAD)
    for kind in first.agreement:
        parity.add_row(f"Equal: {kind}", *(f"{each.agreement[kind]:.1%}" for each in figures.values()))
    for name in first.largest_shift:
        parity.add_row(
            f"Largest score shift: {name}", *(f"{each.largest_shift[name]:.4f}" for each in figures.values())
        )
    for name, (original, _) in first.auc.items():
        aucs = (f"{each.auc[name][1]:.4f}" if name in each.auc else "" for each in figures.values())
        parity.add_row(f"AUC: {name}, from {original:.4f}", *aucs)
    console.print(models, parity)

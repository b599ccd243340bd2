import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from converters.cli.main import app
from converters.errors import ConversionError
from converters.rnfl import fit_rnfl, read_cases
from edge_runtime.bundles.archive import Bundle, read_bundle
from edge_runtime.engines.selection import EngineError, select_engine

HEADER = "Patient;Age;Disc area;Ethnicity;RNFL mean;Glaucoma\n"


def table(path, count):
    """Healthy eyes lose 0.5 a year and gain 10 a square millimetre; those of population b are 15 thicker."""
    rng, lines = np.random.default_rng(0), [HEADER]
    for number in range(count):
        age, area, sick, group = rng.uniform(30, 85), rng.uniform(1.2, 3), number % 3 == 0, "ab"[number % 2]
        thickness = 100 - 0.5 * age + 10 * area + 15 * (group == "b") - 20 * sick + rng.normal(0, 2)
        lines.append(f"{number + 1};{age:.0f};{area:.2f};{group};{thickness:.1f};{'yes' if sick else 'no'}\n")
    path.write_text("".join([*lines, "998;50;2;a;90;maybe\n"]))
    return path


def test_a_sites_model_is_fitted_gated_and_run_without_scikit_learn(tmp_path):
    path, output = table(tmp_path / "site.csv", 120), tmp_path / "site.bundle"
    done = CliRunner().invoke(app, ["rnfl", str(path), "--test", str(path), "--output", str(output)])
    assert done.exit_code == 0, done.output
    assert "Row 122: glaucoma is not yes or no" in done.stdout and "100.0% of decisions" in done.stdout
    bundle = read_bundle(output)
    model = bundle.manifest.rnfl.method
    assert (model.factors, list(model.members)) == (("age", "disc_area"), ["logistic", "svm", "forest", "boosting"])
    assert model.populations["b"][0] == pytest.approx((115, -0.5, 10), rel=0.15)

    # The same thickness is normal for an old eye with a small disc, and glaucoma for a young one with a large disc.
    (tmp_path / "new.csv").write_text(f"{HEADER}1;80;1.5;a;76\n2;40;2.0;a;76\n3;80;1.5;B;72\n4;;2.0;a;76\n")
    program = "import sys; sys.modules['sklearn'] = None; from edge_runtime.cli.main import app; app()"
    command = [sys.executable, "-c", program, "screen", tmp_path / "new.csv", "--bundle", output, "--json"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    assert [json.loads(each)["outcome"] for each in lines] == ["no_referral", "refer", "refer", "retake"]

    wrong = model.model_copy(update={"members": dict(reversed(model.members.items()))})
    manifest = bundle.manifest.model_copy(update={"rnfl": bundle.manifest.rnfl.model_copy(update={"method": wrong})})
    with pytest.raises(EngineError, match="known answer"):
        select_engine(Bundle(manifest, bundle.graphs))


def test_too_few_eyes_or_no_diagnosis_is_refused(tmp_path):
    with pytest.raises(ConversionError, match="there are 10 and 20"):
        fit_rnfl(read_cases(table(tmp_path / "few.csv", 30), "glaucoma")[0], "few")
    with pytest.raises(ConversionError, match="no column 'diagnosis'"):
        read_cases(tmp_path / "few.csv", "diagnosis")

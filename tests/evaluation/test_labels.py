import numpy as np
import pytest

from edge_runtime.evaluation.errors import StudyError
from edge_runtime.evaluation.labels import Scale, read_labels


@pytest.fixture
def read(tmp_path):
    def read(text, **chosen):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return read_labels(tmp_path / "labels.csv", {"glaucoma": None, "retinopathy": Scale()}, chosen)

    return read


def column(heading, cells):
    return f"file;{heading}\n" + "".join(f"{index}.jpg;{cell}\n" for index, cell in enumerate(cells.split("|")))


@pytest.mark.parametrize(
    ("heading", "cells", "truth", "grades"),
    [
        ("Glaucoma", "Yes|n|TRUE|0|1,0|ungradable|N/A|", [1, 0, 1, 0, 1, np.nan, np.nan, np.nan], None),
        ("glaucoma", "Glaucoma|normal", [1, 0], None),
        ("retinopathy", "0|1", [0, 1], None),
        ("DR grade", "0|1", [0, 0], [0, 1]),
        ("retinopathy", "0|1|2|4|?", [0, 0, 1, 1, np.nan], [0, 1, 2, 4, np.nan]),
        ("DR", "No DR|Mild NPDR|moderate|Severe NPDR|PDR", [0, 0, 1, 1, 1], [0, 1, 2, 3, 4]),
        ("retinopathy", "none|mild", [0, 0], [0, 1]),
        ("retinopathy;retinopathy_grade", "1;1|0;0", [1, 0], [1, 0]),
    ],
)
def test_labels_as_clinics_write_them(read, heading, cells, truth, grades):
    (finding,) = read(column(heading, cells)).findings.values()
    np.testing.assert_equal(finding.truth, truth)
    np.testing.assert_equal(finding.grades, grades)


def test_identities_and_graders_under_other_headings(read):
    labels = read(
        "Image name,Patient ID,Laterality,Device,GON,Glaucoma: Dr A,glaucoma_grader_2,Notes\n"
        "a.jpg,7.0,O.D.,NW400,1,yes,0,x\nb.jpg,n/a,L,,0,,1,\nTotal,,,,12,,,\n",
        glaucoma="gon",
    )
    assert labels.rows == ((2, "a.jpg", "7", "right", "NW400"), (3, "b.jpg", None, "left", None), (4, "", *[None] * 3))
    graders = {"Dr A": [1, np.nan, np.nan], "grader 2": [0, 1, np.nan]}
    np.testing.assert_equal(labels.findings["glaucoma"].graders, graders)
    assert labels.unused_columns == ("Notes",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (column("glaucoma", "1|maybe"), "row 3, column 'glaucoma': 'maybe' is not a label"),
        (column("glaucoma", "1|2"), "row 3.*'2' is not a label"),
        (column("retinopathy", "1|5"), "row 3.*a grade from 0 to 4"),
        (column("retinopathy", "yes|3"), "either grades or yes and no"),
        (column("retinopathy;retinopathy: A", "0;0|3;1"), "could be yes or grade 1"),
        (column("glaucoma;Glaucoma", "1;0"), "could each be the glaucoma column"),
        (column("pid;mrn;glaucoma", "1;2;0"), "could each be the patient column"),
        (column("eye;glaucoma", "OU;1"), "row 2: 'OU' is not an eye"),
        (column("patient;glaucoma", "1.23457E+15;1"), "has rounded the patient"),
        (column("cataract", "1"), "no column is named for a finding"),
        ("picture,glaucoma\na,1\n", "needs a column 'file'"),
        ("file,glaucoma\n", "no rows"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(StudyError, match=message):
        read(text)

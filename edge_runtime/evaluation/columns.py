"""Works out what each column of a label table holds."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from edge_runtime.evaluation.errors import StudyError
from edge_runtime.tables import column_key

# Column keys. A role's own name wins over these.
SYNONYMS = {
    "file": ("filename", "filepath", "path", "image", "imagename", "imagefile", "imageid", "photo", "photograph"),
    "patient": ("patientid", "patientno", "patientnumber", "pid", "mrn", "subject", "subjectid"),
    "eye": ("laterality", "side", "eyeside", "odos", "rl", "lr"),
    "camera": ("cameraname", "cameramodel", "device"),
    "glaucoma": ("referableglaucoma", "glaucomasuspect"),
    "retinopathy": ("dr", "rdr", "referabledr", "diabeticretinopathy", "referableretinopathy"),
    "macula": ("maculopathy", "maculardisease", "referablemacula"),
}
IDENTITY = ("file", "patient", "eye", "camera")
MAX_GRADERS = 50


@dataclass(frozen=True)
class LabelColumn:
    index: int
    graded: bool  # the heading says that it holds grades, so a 1 is grade 1 and not yes


@dataclass(frozen=True)
class FindingColumns:
    reference: LabelColumn
    grades: LabelColumn | None  # beside a reference of yes and no
    graders: dict[str, LabelColumn]


@dataclass(frozen=True)
class Columns:
    identity: dict[str, int]
    findings: dict[str, FindingColumns]
    unused: tuple[str, ...]


def file_keys(chosen: Mapping[str, str]) -> set[str]:
    return {column_key(chosen["file"])} if "file" in chosen else {"file", *SYNONYMS["file"]}


def read_columns(header: Sequence[str], findings: Collection[str], chosen: Mapping[str, str]) -> Columns:
    """`chosen` gives the heading for a role where the user named one."""
    keys = [column_key(heading) for heading in header]
    roles = [*IDENTITY, *findings, *(f"{finding}_grade" for finding in findings)]
    for role, heading in chosen.items():
        if role not in roles:
            raise StudyError(f"--column cannot set '{role}'; it can set {', '.join(roles)}")
        if column_key(heading) not in keys:
            raise StudyError(f"the table has no column '{heading}'; it has {', '.join(filter(None, header))}")
    taken = {column_key(heading) for heading in chosen.values()}

    def find(role: str, names: Sequence[str]) -> int | None:
        free = [name for name in names if name not in taken]
        for wanted in [[column_key(chosen[role])]] if role in chosen else [free[:1] if names[0] in free else [], free]:
            found = [index for index, key in enumerate(keys) if key in wanted]
            if len(found) > 1:
                headings = " and ".join(f"'{header[index]}'" for index in found)
                raise StudyError(f"{headings} could each be the {role} column; rename one, or use --column {role}=...")
            if found:
                return found[0]
        return None

    identity = {role: index for role in IDENTITY if (index := find(role, _names(role))) is not None}
    if "file" not in identity:
        raise StudyError("the table has no column of file names; name it with --column file=HEADING")
    used, labelled = set(identity.values()), {}
    for finding in findings:
        names = _names(finding)
        plain = find(finding, names)
        graded = find(f"{finding}_grade", [name + word for word in ("grade", "level", "severity") for name in names])
        grades = None if graded is None else LabelColumn(graded, graded=True)
        graders = _graders(header, names)
        if plain is not None:
            labelled[finding] = FindingColumns(LabelColumn(plain, _says_grade(header[plain])), grades, graders)
        elif grades:
            labelled[finding] = FindingColumns(grades, None, graders)
        else:
            continue
        used |= {index for index in (plain, graded) if index is not None} | {each.index for each in graders.values()}
    if not labelled:
        raise StudyError(
            f"no column is named for a finding ({', '.join(findings)}); the table has "
            f"{', '.join(filter(None, header))}. Rename one, or use --column FINDING=HEADING"
        )
    return Columns(identity, labelled, tuple(each for index, each in enumerate(header) if each and index not in used))


def _names(role: str) -> list[str]:
    return [column_key(role), *SYNONYMS.get(role, ())]


def _says_grade(heading: str) -> bool:
    return re.search(r"grade(?!r)|severity|level", heading.casefold()) is not None


def _graders(header: Sequence[str], names: Sequence[str]) -> dict[str, LabelColumn]:
    """Columns such as `glaucoma: AB` and `glaucoma_grader_2`."""
    graders = {}
    for index, heading in enumerate(header):
        parts = re.fullmatch(r"(.+?)(?:\s*:\s*(.+)|[\W_]*((?:grader|reader|rater).*?)\)?)", heading, re.IGNORECASE)
        if parts and column_key(parts[1]).removesuffix("grade") in names:
            name = (parts[2] or parts[3]).replace("_", " ")
            if name in graders:
                raise StudyError(f"two columns are named like '{heading}'; rename one")
            graders[name] = LabelColumn(index, _says_grade(parts[1]))
    if len(graders) > MAX_GRADERS:
        raise StudyError(f"a finding can have at most {MAX_GRADERS} graders")
    return graders

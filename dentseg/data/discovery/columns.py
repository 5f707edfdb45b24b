"""What the columns of labels.csv are for: which names the patient, and which may be stored."""

import re
from collections.abc import Collection, Mapping, Sequence

from dentseg.errors import UserError, require_choice

WHO = (
    "patient|subject|participant|person|individual|client|pat|pt|subj|sub"
    "|patienten|paciente|paziente|hasta"
)
WHICH = "id|identifier|no|nr|num|number|nummer|code|key|uid|ref"
# Each is matched against a whole title, without its case, spaces and punctuation. The first wins.
TITLES = {
    "image": ("image", "images", "file", "filename", "imagename", "imageid", "case"),
    "label": ("label", "labels", "class"),
    "patient": (
        f"(anon|anonymi[sz]ed|pseudo)?(({WHO})({WHICH})|({WHICH})({WHO}))",
        f"({WHO})s?",
        "mrn|pid|medicalrecord(no|number)?|pseudonym|患者(id)?",
        f"({WHO})s?name",
    ),
    "tooth": ("tooth", "toothid"),
    "findings": ("findings?",),
    "fold": ("fold",),
    "slice": ("slice",),
}
PERSONS_NAME = re.compile("(full)?name")
IDENTIFIER = re.compile(
    rf"(?<![a-z])(({WHO}|chart|record|case|study)(?![a-z])|({WHICH})\W*$)|(?<!val)id$|(sur|last.?)name"
)
PLAINLY_NOT_PERSONAL = re.compile(
    r"label|split|subset|modality|view|(image)?quality|dentition(type|stage)?|year"
    r"|(patient)?(age(group|range|band|years)?|sex|gender)|(clinic|hospital)(name)?"
    r"|(device|scanner|machine|site|cent(re|er)|dataset|manufacturer|vendor|sensor|model)"
    r"(id|name|type|model)?"
)
MOST_CATEGORIES = 8
USUAL_IMAGES = 6  # of one patient, at most


def column_names(header: Sequence[str], patient_column: str | None = None) -> list[str]:
    """The header in lower case, with the known columns under their usual names."""
    columns = [title.casefold() for title in header]
    named = patient_column and patient_column.casefold()
    if named not in (None, "none"):
        require_choice("patient_column", named, columns)
    for column, patterns in TITLES.items():
        found = [
            i for p in patterns for i, title in enumerate(header) if re.fullmatch(p, _bare(title))
        ]
        if column == "patient" and named:
            found = [i for i, title in enumerate(header) if title.casefold() == named] + found
        for position in found[: None if column == "patient" else 1]:
            # A second column that identifies the patient is dropped, to keep it out of the records.
            is_first = position == found[0] and not (column == "patient" and named == "none")
            columns[position] = column if is_first else ""
    return columns


def may_be_stored(column: str, kept: Collection[str] | None = None) -> bool:
    """Whether a column is plainly not personal, or the user has asked to keep it."""
    asked = {name.casefold() for name in kept or ()}
    return column in asked or bool(PLAINLY_NOT_PERSONAL.fullmatch(_bare(column)))


def implied_patient_column(columns: Mapping[str, Sequence[str]]) -> str | None:
    """In a table with no patient column, one of names that repeat. A doubtful one stops the run."""
    repeating = {}
    for title, cells in columns.items():
        filled = list(filter(None, cells))
        if 1 < (values := len(set(filled))) < len(filled) and not may_be_stored(title):
            few_each = values > 2 and len(filled) <= USUAL_IMAGES * values
            repeating[title] = few_each or values > MOST_CATEGORIES
    for title in repeating:
        if PERSONS_NAME.fullmatch(_bare(title)):
            return title
    for title, has_small_groups in repeating.items():
        if has_small_groups or IDENTIFIER.search(title):
            raise UserError(
                f"The column “{title}” of labels.csv has values that repeat. If it names the "
                f"patient, set 'data.patient_column={title}'; if no column does, set "
                "data.patient_column=none."
            )
    return None


def _bare(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())

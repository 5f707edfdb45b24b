"""Which split a data set gets: by a column, a saved one, the user's own, or a drawn one."""

from collections import Counter
from pathlib import Path

from dentseg.data.cases import match_key
from dentseg.data.checks.classes import rare_classes
from dentseg.data.dataset import Dataset
from dentseg.data.discovery.columns import column_names
from dentseg.data.discovery.labels import read_labels, whole_number
from dentseg.data.discovery.pairing import NameIndex
from dentseg.data.settings import DataSettings
from dentseg.data.sources import SOURCE_COLUMN
from dentseg.data.splits.folds import draw_folds, given_folds, members, torn_groups
from dentseg.errors import UserError, require_choice, shortlist
from dentseg.files import digest, expand_home

SPLIT_FILE = "split.csv"


def choose_split(data: Dataset, settings: DataSettings, folds: int) -> None:
    """A fault of the data joins their errors. One of the settings is raised."""
    given = {case.name: case.fold for case in data.cases}
    if settings.fold_by is not None:
        _split_by_column(data, settings.fold_by.casefold())
    elif settings.split is not None:
        _reuse_split(data, expand_home(settings.split), settings.split_seed)
    else:
        try:
            if settings.own_split and any(fold is not None for fold in given.values()):
                remedy = "Mend it, or let dentseg split with data.own_split=false."
                data.split = given_folds(given, data.groups, remedy)
                shifted = " Your fold 1 is fold=0 here." if 0 not in given.values() else ""
                data.notes.append(f"Using your own split into {data.folds} folds.{shifted}")
            else:
                data.split = draw_folds(data.groups, data.strata, folds, settings.split_seed)
                data.split_seed = settings.split_seed
        except UserError as error:
            data.errors.append(str(error))
            return
    data.notes += rare_classes(data.classes, data.split)


def _split_by_column(data: Dataset, column: str) -> None:
    setting = f"data.fold_by={column}"
    titles = sorted({title for case in data.cases for title in case.metadata})
    if column_names([column]) in (["patient"], ["fold"]):
        raise UserError(f"{setting}: the folds follow that column already. Leave the setting out.")
    if column not in titles and (column == SOURCE_COLUMN or not titles):
        raise UserError(
            f"{setting} needs such a column in labels.csv. Several folders, as in data.root=[A,B], "
            f"have the column “{SOURCE_COLUMN}”."
        )
    require_choice("data.fold_by", column, titles)
    cells = {case.name: case.metadata.get(column, "") for case in data.cases}
    if blank := [name for name, cell in cells.items() if not cell]:
        raise UserError(f"{setting}: no value for {shortlist(blank)}. Fill it in, or exclude them.")
    rarest_first = Counter(cells.values()).most_common()[::-1]
    spelling = dict(sorted({match_key(cell): cell for cell, _ in rarest_first}.items()))
    if len(spelling) == 1:
        raise UserError(
            f"{setting}: every case has the one value “{rarest_first[0][0]}”, so leaving it out "
            "would leave nothing to train on. Choose a column with two values or more."
        )
    fold_of = {key: fold for fold, key in enumerate(spelling)}
    split = {name: fold_of[match_key(cell)] for name, cell in cells.items()}
    if torn := torn_groups(split, data.groups):
        spare = [name for names in torn for name in names if split[name] != split[names[0]]]
        raise UserError(
            f"{setting} parts copies of one image or cases of one patient, which would inflate the "
            f"scores: {shortlist(' + '.join(names) for names in torn)}. Keep each on one side, as "
            f"with data.exclude=[{','.join(spare)}]."
        )
    data.split, data.fold_by, data.fold_names = split, column, list(spelling.values())
    for case in data.cases:
        case.metadata[column] = data.fold_names[split[case.name]]
    folds = shortlist((f"fold={n} is {name}" for n, name in enumerate(data.fold_names)), 30)
    data.notes.append(f"Each fold leaves one {column} out of training, and scores it: {folds}.")


def _reuse_split(data: Dataset, path: Path, seed: int) -> None:
    """A case that it lacks joins its group, or else the smallest fold."""
    saved = _read_split(path / SPLIT_FILE if path.is_dir() else path, data)
    sizes, split = Counter(saved.values()), dict(saved)
    grouped = members(data.groups)
    for group in sorted(grouped, key=lambda group: digest([seed, group])):
        if new := [name for name in grouped[group] if name not in saved]:
            known = (saved[name] for name in grouped[group] if name in saved)
            fold = next(known, min(sorted(sizes), key=sizes.__getitem__))
            split |= dict.fromkeys(new, fold)
            sizes[fold] += len(new)
    in_order = {name: split[name] for name in data.groups}
    data.split = given_folds(in_order, data.groups, "Mend it, or leave data.split out.")
    added = [name for name in data.groups if name not in saved]
    dealt = f" Not in it, and so dealt to its folds: {shortlist(added)}." * bool(added)
    data.notes.append(f"Using the saved split into {data.folds} folds.{dealt}")


def _read_split(path: Path, data: Dataset) -> dict[str, int]:
    """Only a whole name counts, or the row of an excluded a/1 would be taken for case 1's."""
    names, saved = list(data.groups), dict[str, int]()
    index, benchmark = NameIndex(names), path.parent.name.rsplit("-", 2)[0]
    prefix = f"{benchmark}/" if benchmark in data.sources else ""  # it had just that folder
    own = f"{data.name}/"  # or it had several, and this is one of them
    for line, row in read_labels(path):
        if "fold" not in row:
            raise UserError(f"{path} has no column “fold”. Give a benchmark's {SPLIT_FILE}.")
        text = row["image"]
        for name in index.find_whole(prefix + text) or index.find_whole(text.removeprefix(own)):
            fold = whole_number(row["fold"], "fold", f"{path}, line {line}")
            if saved.setdefault(name, fold) != fold:
                raise UserError(f"{path}, line {line}: {name} has another row with another fold.")
    if not saved:
        raise UserError(f"{path} names none of these cases, which are {shortlist(names, 3)}.")
    return saved

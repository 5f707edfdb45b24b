"""A split into training and test cases that came with the data."""

from collections import Counter

from dentseg.data.cases import Listing, match_key
from dentseg.data.discovery.labels import SPLIT_FOLDERS
from dentseg.data.settings import DataSettings, FolderSettings
from dentseg.errors import UserError, require_choice

COLUMNS = ("split", "subset")


def choose_subset(listing: Listing, settings: FolderSettings) -> None:
    """Keep the cases of `settings.subset`. Without one, say that the folder has subsets."""
    subsets = _subsets(listing)
    sizes = Counter(subsets[case.name] for case in listing.cases if case.name in subsets)
    if not settings.subset:
        if len(sizes) > 1 and sizes.keys() & set(SPLIT_FOLDERS):
            listing.notes.append(_advice(sizes, settings))
        return
    if not sizes:
        raise UserError(
            "data.subset needs folders such as train/ and test/, or a column “split” in "
            "labels.csv, and these data have neither."
        )
    chosen = [match_key(name) for name in settings.subset]
    for name in chosen:
        require_choice("data.subset", name, sorted(sizes))
    read = [case for case in listing.cases if subsets.get(case.name) in chosen]
    share = f"{len(read)} of {len(listing.cases)} cases"
    listing.notes.append(f"Only the subset {' and '.join(chosen)} is read: {share}.")
    listing.cases = read
    listing.faults = {
        name: fault
        for name, fault in listing.faults.items()
        if subsets.get(name) in (*chosen, None)
    }


def _subsets(listing: Listing) -> dict[str, str]:
    """By a column of labels.csv, or else by a folder."""
    for column in COLUMNS:
        cells = {case.name: match_key(case.metadata.get(column, "")) for case in listing.cases}
        if any(cells.values()):
            return {name: cell for name, cell in cells.items() if cell}
    return {
        name: folder
        for name in [*(case.name for case in listing.cases), *listing.faults]
        for folder in reversed(match_key(name).split("/")[:-1])
        if folder in SPLIT_FOLDERS
    }


def _advice(sizes: Counter[str], settings: FolderSettings) -> str:
    found = ", ".join(f"{name} ({count})" for name, count in sizes.most_common())
    tested = next((name for name in SPLIT_FOLDERS[::-1] if name in sizes), "")
    if not isinstance(settings, DataSettings):
        return f"All subsets are scored: {found}. For one, set data.subset={tested}."
    trained = ",".join(sorted(sizes.keys() - {tested}))
    return (
        f"These data come with a split: {found}. The folds mix its parts, so their scores are not "
        f"comparable with published ones. To keep it, train with data.subset=[{trained}] fold=all, "
        f"and then run `dentseg evaluate test.root=DIR test.subset={tested}`."
    )

"""All that a folder says about its cases without decoding a picture."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, Listing, match_key
from dentseg.data.discovery.folders import child
from dentseg.data.discovery.labels import attach_nnunet_split, attach_table, volume_name
from dentseg.data.discovery.layouts import (
    LABELS_FILE,
    NNUNET_SPLIT_FILE,
    NoMasksError,
    list_cases,
    name_clashes,
)
from dentseg.data.discovery.pairing import NameIndex
from dentseg.data.discovery.picking import pick_classes
from dentseg.data.discovery.reviews import apply_reviews, find_reviews
from dentseg.data.discovery.subsets import choose_subset
from dentseg.data.formats.volumes import count_slices
from dentseg.data.settings import FolderSettings
from dentseg.data.sources import Source
from dentseg.data.targets import LabelSet
from dentseg.data.truth import TruthReader
from dentseg.errors import UserError, require_choice, shortlist
from dentseg.imports import import_object


def read_listings(
    sources: Sequence[Source],
    reader: TruthReader,
    settings: FolderSettings,
    known: LabelSet | None = None,
) -> dict[Source, Listing]:
    """Each folder's cases, under their names within it.

    A test set is read for the `known` classes of a model, and may lack some of them.
    """
    listings = {}
    for source in sources:
        with source.reading():
            listings[source] = _find_cases(source.root, reader, source.settings)
    _require_columns(listings.values(), settings)
    shared = _excluded_in_each(listings, settings.exclude or ()) if len(sources) > 1 else {}
    spelling = {match_key(name): name for name in known.names} if known else {}
    for source, listing in listings.items():
        own, may_lack = source.settings, bool(known) or len(sources) > 1
        with source.reading():
            _exclude(listing, [*(own.exclude or ()), *shared.get(source, ())])
            if not own.accept_predictions:
                _leave_out_unreviewed(listing)
            listing.errors += [*listing.faults.values(), *name_clashes(listing.cases)]
            if listing.has_masks:
                pick_classes(listing, source.root, reader, own, spelling, may_lack)
            else:
                listing.cases = [replace(case, mask=None) for case in listing.cases]
    return listings


def slices_of(case: Case) -> list[Case]:
    """A case for each slice of a volume; any other case stays as it is."""
    with suppress(UserError):  # an unreadable file is named when it is decoded
        if count := count_slices(case.image):
            return [replace(case, name=f"{case.name}/{i:03}", slice_index=i) for i in range(count)]
    return [case]


def _find_cases(root: Path, reader: TruthReader, settings: FolderSettings) -> Listing:
    reviews = find_reviews(root, settings)
    listing = _with_table(root, reader, settings, reader.reads_masks, bool(reviews))
    if reader.needs_masks(listing) and not (reader.reads_masks or reviews):
        listing = _with_table(root, reader, settings, with_masks=True, may_lack=True)
    splits = _find_beside(listing, root, NNUNET_SPLIT_FILE)
    if splits and all(case.fold is None for case in listing.cases):
        attach_nnunet_split(listing, splits)
    if reviews:
        apply_reviews(listing, reviews, settings, reader.reads_masks)
    choose_subset(listing, settings)
    return listing


def _with_table(
    root: Path, reader: TruthReader, settings: FolderSettings, with_masks: bool, may_lack: bool
) -> Listing:
    try:
        listing = _list(root, reader, settings, with_masks)
        listing.has_masks = with_masks
    except NoMasksError:
        if not may_lack:
            raise
        listing = list_cases(root, with_masks=False)
        listing.has_masks = reader.reads_masks  # which a review then gives
    if reader.reads_volumes:
        listing.cases = [part for case in listing.cases for part in slices_of(case)]
    if table := _find_beside(listing, root, LABELS_FILE):
        attach_table(listing, table, settings)
        listing.layout += f", {table.name}"
    elif settings.patient_column not in (None, "none"):
        raise UserError(f"data.patient_column needs a {LABELS_FILE}, and {root} has none.")
    return listing


def _require_columns(listings: Iterable[Listing], settings: FolderSettings) -> None:
    titles = sorted({t for listing in listings for case in listing.cases for t in case.metadata})
    for title in settings.keep_columns or ():
        if not titles:
            raise UserError(f"data.keep_columns: no {LABELS_FILE} has a column such as “{title}”.")
        require_choice("data.keep_columns", title.casefold(), titles)


def _list(root: Path, reader: TruthReader, settings: FolderSettings, with_masks: bool) -> Listing:
    if settings.layout is None:
        patterns = [*reader.label_patterns(settings), *(settings.ignore_labels or ())]
        return list_cases(root, with_masks, patterns)
    if not callable(layout := import_object(settings.layout)):
        raise UserError(f"data.layout={settings.layout} is not a function. Write module.function.")
    listing: Listing = layout(root)
    if unsafe := [c.name for c in listing.cases if {"", ".."} & set(c.name.split("/"))]:
        names = shortlist(unsafe)
        raise UserError(f"data.layout gave case names that are not relative paths: {names}.")
    return listing


def _find_beside(listing: Listing, root: Path, name: str) -> Path | None:
    """A file in the root, or in any folder from there down to the images."""
    parents = {case.image.parent for case in listing.cases}
    folders = {up for parent in parents for up in (parent, *parent.parents)}
    inside = sorted({root} | {folder for folder in folders if folder.is_relative_to(root)})
    found = [path for folder in inside if (path := child(folder, [name]))]
    if len(found) > 1:
        raise UserError(f"There are several {name}: {shortlist(found)}. Merge them in {root}.")
    misnamed = [f"{Path(name).stem}{end}" for end in (".csv.csv", ".xlsx", ".xls", ".tsv", ".ods")]
    if not found and (near := child(root, misnamed)):
        raise UserError(f"{near} cannot be read. Save it as “CSV UTF-8” under the name {name}.")
    return found[0] if found else None


def _excludable(listing: Listing) -> set[str]:
    names = {name for case in listing.cases for name in (case.name, volume_name(case))}
    return names | listing.faults.keys()


def _excluded_in_each(
    listings: Mapping[Source, Listing], texts: Sequence[str]
) -> dict[Source, list[str]]:
    """A name needs its folder's only where two folders have it."""
    owners = {s.prefix + name: s for s, found in listings.items() for name in _excludable(found)}
    index, excluded = NameIndex(owners), defaultdict(list)
    for text in texts:
        if len(found := index.find(text)) != 1:
            fault = f"could be {' or '.join(found)}" if found else "names no image"
            raise UserError(f"data.exclude: “{text}” {fault}. Write FOLDER/NAME.")
        excluded[owners[found[0]]].append(found[0].partition("/")[2])
    return excluded


def _exclude(listing: Listing, texts: Sequence[str]) -> None:
    index, names = NameIndex(_excludable(listing)), set()
    for text in texts:
        found = index.find(text)
        if len(found) > 1:
            listing.errors.append(f"data.exclude: “{text}” could be {' or '.join(found)}.")
        elif not found:
            listing.notes.append(f"data.exclude: no image is named “{text}”.")
        names.update(found)
    left_out = {c.name for c in listing.cases if {c.name, volume_name(c)} & names}
    listing.cases = [case for case in listing.cases if case.name not in left_out]
    listing.faults = {k: v for k, v in listing.faults.items() if k not in names | left_out}
    if left_out:
        listing.notes.append(f"Excluded by name: {shortlist(sorted(left_out))}.")
    listing.excluded += sorted(left_out)


def _leave_out_unreviewed(listing: Listing) -> None:
    names = {case.name for case in listing.cases} & set(listing.unreviewed)
    listing.cases = [case for case in listing.cases if case.name not in names]
    remedy = "Review them in review.html, or if they are right, set data.accept_predictions=true."
    if names and not listing.cases:
        raise UserError(
            f"All masks are predictions that nobody has edited, and so no truth. {remedy}"
        )
    if names:
        listing.notes.append(
            f"{len(names)} cases are left out, since their masks are predictions that nobody has "
            f"edited: {shortlist(sorted(names))}. {remedy}"
        )
    listing.excluded += sorted(names)

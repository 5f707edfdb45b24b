"""Open data folders: list them, read them once, check them, group them and split them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, Listing
from dentseg.data.checks.masks import mask_errors
from dentseg.data.dataset import Dataset
from dentseg.data.discovery.class_names import EVERY_LABEL
from dentseg.data.discovery.labels import unify_spellings
from dentseg.data.discovery.listing import read_listings
from dentseg.data.discovery.patient_folders import patient_folders
from dentseg.data.formats.depth import Depths, depths_of_set
from dentseg.data.info import Decoder, ImageInfo, size_errors
from dentseg.data.settings import DataSettings, FolderSettings
from dentseg.data.sources import SOURCE_COLUMN, Source, sources_of
from dentseg.data.splits.choosing import choose_split
from dentseg.data.splits.folds import connect
from dentseg.data.splits.groups import across_sources, copies_among, find_patients
from dentseg.data.targets import Findings, LabelSet, Mask, Target
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import is_tooth
from dentseg.data.truth import TruthReader
from dentseg.errors import UserError, shortlist

Roots = Path | Sequence[Path]


def load_dataset(roots: Roots, reader: TruthReader, settings: DataSettings, folds: int) -> Dataset:
    """Everything about the folders. Their faults are collected in `errors`, all in one pass."""
    data = load_unsplit(roots, reader, settings)
    if len(classes := set(data.labels.values())) == 1 and "" not in classes:
        data.errors.append(f"Every case has the class “{classes.pop()}”; it takes two or more.")
    choose_split(data, settings, folds)
    return data


def load_unsplit(
    roots: Roots, reader: TruthReader, settings: FolderSettings, known: LabelSet | None = None
) -> Dataset:
    """`load_dataset` without the folds. A test set is read for the `known` classes of a model."""
    sources = sources_of([roots] if isinstance(roots, Path) else roots, settings)
    listings = read_listings(sources, reader, settings, known)
    found = _label_set(listings, reader, settings)
    data = Dataset(
        name=settings.name or "+".join(source.name for source in sources),
        synthetic=any(source.synthetic for source in sources),
        layout="; ".join(source.about(listing.layout) for source, listing in listings.items()),
        settings=settings,
        reader=reader,
        label_set=known or found,
    )
    if known and (reader.reads_masks or known.overlapping):
        _compare_classes(data, found, sources[0].root)
    ties = []
    for source, listing in listings.items():
        with source.reading():
            ties += _add_source(data, source, listing)
    data.cases.sort(key=lambda case: case.name)
    _group(data, ties)
    return data


def _label_set(
    listings: Mapping[Source, Listing], reader: TruthReader, settings: FolderSettings
) -> LabelSet:
    if len(listings) == 1:
        return reader.label_set(next(iter(listings.values())), settings)
    for source, listing in listings.items():
        with source.reading():  # the reader may complete a listing, as from its class folders
            reader.label_set(listing, replace(source.settings, mirror_pairs=None))
    unify_spellings(*listings.values())
    cases = [case for listing in listings.values() for case in listing.cases]
    classes = list(dict.fromkeys(name for listing in listings.values() for name in listing.classes))
    absent = set.intersection(*(set(listing.absent) for listing in listings.values()))
    if absent and reader.needs_every_pattern:
        raise UserError(f"No label of any folder's masks is {shortlist(sorted(absent))}.")
    for source, listing in listings.items():
        lacking = [name for name in classes if name not in listing.classes and not is_tooth(name)]
        if lacking:
            raise UserError(
                f"No label in {source.name} is {shortlist(lacking)}, as in another folder. If its "
                "labels leave those out, models would learn them as absent. Name the classes "
                "that all folders label, even if one has no example: data.regions=[PATTERN,...]."
            )
    return reader.label_set(Listing("", cases, classes=classes), settings)


def _compare_classes(data: Dataset, found: LabelSet, root: Path) -> None:
    """A test set's classes with those of the models."""
    known = data.label_set.names
    if new := [name for name in found.names if name not in known]:
        trained = f"the models' classes are {shortlist(known, 64)}"
        if len(new) == len(found.names) or data.settings.regions not in (None, [EVERY_LABEL]):
            raise UserError(
                f"{root} is read for {shortlist(new)}, but {trained}. Name them alike, with "
                "data.regions=[NAME=PATTERN]."
            )
        data.notes.append(f"Not scored: {shortlist(new)}; {trained}.")
    unlabelled = [name for name in known if name not in found.names]
    if unlabelled and issubclass(data.reader.target_type, Mouth | Findings):
        data.notes.append(
            f"No label here is {shortlist(unlabelled)}, so each one that a model marks counts as "
            "false. If these labels leave such findings out, ignore their scores."
        )


def _add_source(data: Dataset, source: Source, listing: Listing) -> list[list[str]]:
    """Decode one folder into the data. Returns the cases that its patients tie together."""
    folders, reader = patient_folders(listing, source.settings), data.reader
    listing.cases.sort(key=lambda case: case.name)
    decoder = Decoder(listing.cases)
    info, depths = _read_images(listing, decoder, source.settings.bit_depth)
    masks, mouths, targets = {}, {}, {}
    if issubclass(reader.target_type, Mask):
        masks = decoder.masks(listing.cases, reader, data.label_set)
    elif issubclass(reader.target_type, Mouth):
        readable = [case for case in listing.cases if case.name in info]
        targets = mouths = decoder.instances(readable, reader, data.label_set)
        standard = {name: mouth.turned(info[name].flipped) for name, mouth in mouths.items()}
        errors, notes = reader.review(standard, source.settings)
        listing.errors += errors
        listing.notes += notes
    else:
        targets = _read_targets(listing, reader, data.label_set)
    data.ignored |= source.prefixed(decoder.ignored(listing.cases))
    listing.errors += decoder.errors + size_errors(listing.cases, info, {**masks, **mouths})
    patients = find_patients(listing.cases, info, folders)

    data.cases += [_of_source(case, source) for case in listing.cases]
    data.info |= source.prefixed(info)
    data.masks |= source.prefixed(masks)
    data.targets |= source.prefixed(targets)
    data.patients |= source.prefixed(patients.keys)
    data.repeats_patient_ids |= listing.repeats_patient_ids
    data.versions |= decoder.versions
    data.depths = _joined(data.depths, depths)
    data.excluded += [source.prefix + name for name in sorted(listing.excluded)]
    data.errors += map(source.about, dict.fromkeys(listing.errors + mask_errors(masks)))
    if source.key and any(SOURCE_COLUMN in case.metadata for case in listing.cases):
        listing.notes.append(f"The folder's name replaces the column “{SOURCE_COLUMN}”.")
    data.notes += map(source.about, listing.notes + patients.notes)
    return [[source.prefix + name for name in tie] for tie in patients.ties]


def _of_source(case: Case, source: Source) -> Case:
    if not source.key:
        return case
    metadata = case.metadata | {SOURCE_COLUMN: source.name}
    return replace(case, name=source.prefix + case.name, source=source.name, metadata=metadata)


def _joined(first: Depths, second: Depths) -> Depths:
    """What a model keeps. One folder's sensor wins over another's dim exposure of that depth."""
    scales = {pair[0]: pair[1] for pair in first}
    scales |= {filled: min(scale, scales.get(filled, scale)) for filled, scale in second}
    return list(scales.items())


def _read_images(
    listing: Listing, decoder: Decoder, bit_depth: int | None
) -> tuple[dict[str, ImageInfo], Depths]:
    """Each by its own values first; then again those to which the set gives another grey scale."""
    info = decoder.images(listing.cases)
    scales = {name: (one.bits, one.stretched) for name, one in info.items()}
    depths = depths_of_set(scales.values(), bit_depth)
    known = {pair[0]: pair[1] for pair in depths}
    changed = {
        name
        for name, (bits, stretched) in scales.items()
        if stretched is not None and bits in known and (stretched or known[bits] != bits)
    }
    if bit_depth and all(stretched is None for _, stretched in scales.values()):
        raise UserError(
            "data.bit_depth has no effect: every image is 8-bit, or has its own grey scale."
        )
    listing.cases = [replace(c, depths=depths) if c.name in changed else c for c in listing.cases]
    info |= decoder.images([case for case in listing.cases if case.name in changed])
    if changed and not bit_depth:
        listing.notes.append(
            f"These images fill less of their bits than the rest, and are scaled like the rest: "
            f"{shortlist(sorted(changed))}."
        )
    return info, depths


def _read_targets(listing: Listing, reader: TruthReader, labels: LabelSet) -> dict[str, Target]:
    targets = {}
    for case in listing.cases:
        if case.mask or not listing.has_masks:  # a missing mask is an error already
            try:
                targets[case.name] = reader.target(case, labels)
            except UserError as error:
                listing.errors.append(str(error))
    return targets


def _group(data: Dataset, ties: list[list[str]]) -> None:
    """Joins cases that are tied by any rule, also through others."""
    if shared := across_sources(data.cases, data.patients):
        if data.settings.same_patients is None:
            raise UserError(
                "These cases of different folders have one patient id: "
                f"{shortlist(' + '.join(names) for names in shared)}. Set data.same_patients=true "
                "if they are the same people, and data.same_patients=false if only their ids are."
            )
        data.repeats_patient_ids = True
        ties = ties + shared * data.settings.same_patients
    data.copies = copies_among(data.cases, data.info)
    if data.copies:
        listed = shortlist(" = ".join(names) for names in data.copies)
        data.notes.append(f"Copies of one image, kept in one fold: {listed}.")
    data.groups = connect((case.name for case in data.cases), data.copies + ties)

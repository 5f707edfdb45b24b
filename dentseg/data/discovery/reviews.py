"""Take the cases that a reader accepted in review.html as truth, and no other prediction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dentseg.data.cases import Case, Listing, MaskFile
from dentseg.data.discovery.folders import all_files
from dentseg.data.discovery.pairing import NameIndex
from dentseg.data.formats.review import Decision, is_review, read_review
from dentseg.data.settings import FolderSettings
from dentseg.errors import UserError, shortlist
from dentseg.files import FileVersion, expand_home
from dentseg.parallel import thread_map


def find_reviews(root: Path, settings: FolderSettings) -> list[Path]:
    """`data.review`, which may be a folder of them; or else all in the data folder."""
    if settings.review is None:
        return list(filter(is_review, all_files(root)))
    path = expand_home(settings.review)
    return (list(filter(is_review, all_files(path))) if path.is_dir() else []) or [path]


def apply_reviews(
    listing: Listing, paths: Sequence[Path], settings: FolderSettings, with_masks: bool
) -> None:
    """Truth of the user's own, such as an edited mask, wins over a decision."""
    decided, title = _decisions(listing.cases, paths), shortlist(path.name for path in paths)
    if not decided:
        raise UserError(f"{title} has no decision on any of these files. Is it another folder's?")
    predicted, cases = set(listing.unreviewed), []
    outcomes: dict[str, list[str]] = defaultdict(list)
    for case in listing.cases:
        decision = decided.get(case.name)
        labelled = case.label or "findings" in case.metadata
        if (case.mask and case.name not in predicted) if with_masks else labelled:
            outcome = "own" if decision else "unconcerned"
            if decision and decision.accepted and decision.corrects:
                listing.faults[case.name] = (
                    f"{case.name} has corrections in {decision.path.name} and a mask of your own. "
                    "Make them in that mask; then reject the case in review.html, and download."
                )
            cases.append(case)
        elif decision is None:
            outcome = "predicted" if case.name in predicted else "bare"
            cases += [case] * (case.name in predicted)  # `accept_predictions` may still take it
        elif not decision.accepted or decision.undrawn:
            outcome = "undrawn" if decision.accepted else "rejected"
        else:
            outcome = "accepted"
            cases.append(_accepted(case, decision, settings, with_masks))
        outcomes[outcome].append(case.name)
    if not cases:
        raise UserError(f"{title} accepts no case as it is, so there is no truth to train on.")
    listing.cases, listing.unreviewed = cases, outcomes["predicted"]
    listing.excluded += outcomes["rejected"] + outcomes["undrawn"] + outcomes["bare"]
    listing.layout += f", {title}"
    listing.notes.append(f"{title}: {_in_words(outcomes)}")


def _decisions(cases: Sequence[Case], paths: Sequence[Path]) -> dict[str, Decision]:
    """A file is known by its content. Names only tell copies, or a volume's slices, apart."""
    files, owners = list({case.image for case in cases}), defaultdict(list)
    digests = {version.path: version.digest for version in thread_map(FileVersion.of, files)}
    for case in cases:
        owners[digests[case.image]].append(case.name)
    decided = {}
    for one in sorted((d for path in paths for d in read_review(path)), key=lambda d: d.saved):
        names = owners[one.sha256]
        if len(names := NameIndex(names).find(one.case) if len(names) > 1 else names) == 1:
            decided[names[0]] = one
    return decided


def _accepted(case: Case, decision: Decision, settings: FolderSettings, with_masks: bool) -> Case:
    if with_masks == bool(decision.label):
        kind = "classes" if decision.label else "outlines"
        raise UserError(f"{decision.path} is a review of {kind}, which are not this task's truth.")
    if settings.swap_quadrants or settings.notation == "universal":
        raise UserError(
            f"{decision.path} is in FDI as it stands, so it takes no data.notation and no "
            "data.swap_quadrants. If your own labels need those, keep the reviewed images in a "
            "second folder, and set the rule for the first alone."
        )
    if with_masks:
        return replace(case, mask=MaskFile(decision.path, decision.file))
    if decision.several:
        return replace(case, metadata=case.metadata | {"findings": decision.label or ""})
    return replace(case, label=decision.label)


def _in_words(outcomes: dict[str, list[str]]) -> str:
    text = f"{len(outcomes['accepted'])} accepted, {len(outcomes['rejected'])} rejected, "
    text += f"{len(outcomes['predicted'] + outcomes['bare'])} other images not reviewed."
    if undrawn := outcomes["undrawn"]:
        text += f" Left out until their missed teeth are drawn: {shortlist(undrawn)}."
    if own := outcomes["own"]:
        text += f" These have truth of your own, which is used instead: {shortlist(own)}."
    return text

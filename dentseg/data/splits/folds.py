"""Groups that must stay together, and the split of those groups into folds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dentseg.errors import UserError, shortlist
from dentseg.files import digest


def connect(names: Iterable[str], ties: Iterable[Sequence[str]]) -> dict[str, str]:
    """Each name's group, named after its first member; a tie joins all of its names."""
    from scipy.sparse import coo_array  # slow to import
    from scipy.sparse.csgraph import connected_components

    index = {name: position for position, name in enumerate(names)}
    links = np.array([(index[tie[0]], index[name]) for tie in ties for name in tie], int)
    graph = coo_array((np.ones(len(links)), tuple(links.reshape(-1, 2).T)), (len(index),) * 2)
    component = dict(zip(index, connected_components(graph, directed=False)[1], strict=True))
    first = {component[name]: name for name in sorted(index, reverse=True)}
    return {name: first[component[name]] for name in index}


def members(groups: Mapping[str, str]) -> dict[str, list[str]]:
    """Each group's names."""
    found = defaultdict(list)
    for name, group in groups.items():
        found[group].append(name)
    return dict(found)


def draw_folds(
    groups: Mapping[str, str], labels: Mapping[str, str], folds: int, seed: int
) -> dict[str, int]:
    """Deal whole groups to the fold that has least of their classes.

    The order is a hash of the names, so that no library's random stream can change a split.
    """
    grouped = members(groups)
    if len(grouped) < folds:
        raise UserError(
            f"{folds} folds need {folds} independent cases, but there are {len(grouped)} "
            "(copies and cases of one patient count once). Add cases, or lower folds."
        )
    totals = Counter(labels.get(name, "") for name in groups)
    classes = sorted(totals)
    weight = np.array([1 / totals[label] for label in classes])
    held = np.zeros((folds, len(classes)), int)

    def order(group: str) -> tuple[int, int, str]:
        rarest = min(totals[labels.get(name, "")] for name in grouped[group])
        return -len(grouped[group]), rarest, digest([seed, group])

    split = {}
    for group in sorted(grouped, key=order):
        counts = Counter(labels.get(name, "") for name in grouped[group])
        brings = np.array([counts[label] for label in classes])
        crowding = (held * brings * weight).sum(1).round(9)
        fold = int(np.lexsort((held.sum(1), crowding))[0])
        held[fold] += brings
        split.update(dict.fromkeys(grouped[group], fold))
    return {name: split[name] for name in groups}


def spread_order(groups: Mapping[str, str], labels: Mapping[str, str], seed: int) -> list[str]:
    """The groups in a random order, of which any first part has about its share of each class."""
    grouped, by_class = members(groups), defaultdict(list)
    for group in sorted(grouped, key=lambda group: digest([seed, group])):
        by_class[labels.get(grouped[group][0], "")].append(group)
    quantile = {g: (i + 0.5) / len(same) for same in by_class.values() for i, g in enumerate(same)}
    return sorted(quantile, key=quantile.__getitem__)


def torn_groups(split: Mapping[str, int], groups: Mapping[str, str]) -> list[list[str]]:
    """The names of each group that lies in more than one fold."""
    return [names for names in members(groups).values() if len({split[n] for n in names}) > 1]


def given_folds(
    given: Mapping[str, int | None], groups: Mapping[str, str], remedy: str
) -> dict[str, int]:
    """The user's split, counted from 0, if it is whole and leaks nothing."""
    if missing := [name for name, fold in given.items() if fold is None]:
        raise UserError(f"Your split gives no fold to {shortlist(missing)}. {remedy}")
    split = {name: fold for name, fold in given.items() if fold is not None}
    used = sorted(set(split.values()))
    if len(used) < 2 or used[0] > 1 or used[-1] - used[0] + 1 != len(used):
        raise UserError(
            f"Your split has the folds {shortlist(used)}, but needs two or more, numbered from 0 "
            f"or 1 without gaps. {remedy}"
        )
    if torn := torn_groups(split, groups):
        raise UserError(
            "Your split parts copies of one image or cases of one patient, which would inflate "
            f"the scores: {shortlist(' + '.join(names) for names in torn)}. {remedy}"
        )
    return {name: fold - used[0] for name, fold in split.items()}

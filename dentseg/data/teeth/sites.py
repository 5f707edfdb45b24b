"""Which tooth a finding is on. An implant or a pontic is on the site of a missing one."""

import cv2
import numpy as np

from dentseg.data.targets import Instance
from dentseg.data.teeth.mouth import Mouth
from dentseg.data.teeth.notation import PERMANENT, is_upper, place
from dentseg.data.teeth.shapes import rootwards, usual_shape, usual_x

SQUEEZE = 3  # a crown is often drawn apart from its root, so distance up and down counts a third
SPANNED = 1 / 8  # of a usual tooth's area; a finding with that much on a further site is on it too
MOST_COLUMNS = 1000  # a wider image is sampled
SITE_WIDTH = 0.4  # of the missing tooth's; a narrow site leaves its neighbours their crowns


def findings_by_tooth(mouth: Mouth) -> dict[str | None, list[str]]:
    """The kinds of finding on each tooth number; under None, those in a mouth with no teeth.

    The patient's right must be on the image's left.
    """
    if not (mouth.teeth and mouth.findings):
        return {None: sorted({f.label for f in mouth.findings})} if mouth.findings else {}
    sites = mouth.teeth + _empty_sites(mouth)
    upper = np.array([is_upper(site.label) for site in sites])
    step = 1 + mouth.size[0] // MOST_COLUMNS
    drawn = np.full(mouth.size[::-1], -1, np.int16)
    for index, site in reversed(list(enumerate(sites))):  # so that teeth lie over empty sites
        drawn[site.window][site.mask] = index
    drawn = drawn[:: SQUEEZE * step, ::step]
    nearest = _nearest(drawn)
    in_jaw = {jaw: _nearest(np.where(upper[drawn] == jaw, drawn, -1)) for jaw in (True, False)}
    least = SPANNED * np.median([tooth.area for tooth in mouth.teeth])
    placed: dict[str | None, set[str]] = {}
    for finding in mouth.findings:
        rows, columns = np.nonzero(finding.mask)
        pixels = (rows + finding.box[1]) // (SQUEEZE * step), (columns + finding.box[0]) // step
        # A bridge may come nearer to the teeth that bite on it than to its own.
        counts = np.bincount(in_jaw[bool(upper[nearest[pixels]].mean() > 0.5)][pixels])
        for index in np.flatnonzero(counts >= min(counts.max(), least)).tolist():
            placed.setdefault(sites[index].label, set()).add(finding.label)
    return {number: sorted(kinds) for number, kinds in placed.items()}


def _empty_sites(mouth: Mouth) -> list[Instance]:
    """A bar where each missing tooth would stand, between or beyond those that are there."""
    teeth, sites = mouth.teeth, []
    # Pixels for each unit of the usual shapes; a tooth fills about 0.6 of its box.
    scale = np.median([(t.area / 0.6 / np.prod(usual_shape(t.label)[:2])) ** 0.5 for t in teeth])
    taken = {(is_upper(tooth.label), place(tooth.label)) for tooth in teeth}
    for number in (n for n in PERMANENT if (is_upper(n), place(n)) not in taken):
        same_jaw = [tooth for tooth in teeth if is_upper(tooth.label) == is_upper(number)]
        guides = sorted(same_jaw or teeth, key=lambda tooth: usual_x(tooth.label))
        usual = [usual_x(tooth.label) for tooth in guides]
        shifts = [tooth.centre[0] - scale * x for tooth, x in zip(guides, usual, strict=True)]
        width, length = scale * np.array(usual_shape(number)[:2])
        x = scale * usual_x(number) + np.interp(usual_x(number), usual, shifts)
        y = np.interp(usual_x(number), usual, [tooth.centre[1] for tooth in guides])
        y += 0 if same_jaw else 1.1 * rootwards(number) * length
        half = np.array([SITE_WIDTH * width, 0.8 * length]) / 2
        start, end = (np.clip([x, y] + side * half, 0, mouth.size).astype(int) for side in (-1, 1))
        box = (*start.tolist(), *(end - start).tolist())
        sites.append(Instance(number, box, np.ones(box[:1:-1], bool)))
    return sites


def _nearest(drawn: np.ndarray) -> np.ndarray:
    """With each −1 replaced by the nearest site's index."""
    if (drawn < 0).all():  # the jaw lies outside the image
        return np.zeros_like(drawn)
    _, nearest = cv2.distanceTransformWithLabels(
        (drawn < 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.asarray(np.r_[0, drawn[drawn >= 0]][nearest])

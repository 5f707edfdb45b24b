"""A drawn panoramic radiograph. Bone is as bright as roots, so no threshold finds the teeth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dentseg.data.phantoms.drawing import blur, fill, mottle
from dentseg.data.teeth.shapes import ARCH, CROWN, ROOTS, Outline, rounded, usual_shape

WIDTH, HEIGHT = 640, 320
RESTORATIONS = ("filling", "crown", "bridge", "implant", "root-canal")

FILLING = [(-0.3, 0.01), (0.35, 0.01), (0.25, 0.2), (-0.2, 0.18)]
PONTIC = [(-0.7, 0.02), (0.7, 0.02), (0.7, 0.22), (0, 0.36), (-0.7, 0.22)]
SCREW = [(side * (0.17 + 0.06 * (i % 2)), 0.3 + 0.04 * i) for side in (-1, 1) for i in range(15)]
SCREW = SCREW[:15] + SCREW[:14:-1]


@dataclass(frozen=True)
class Tooth:
    """One tooth's place in the arch."""

    number: str  # FDI
    position: int  # 0 at the midline
    roots: int
    place: Callable[[Outline], np.ndarray]  # from the tooth's own axes to the image's

    def canals(self) -> list[np.ndarray]:
        centres = [0.0] if self.roots == 1 else [-0.27, 0.27]
        half = 0.1 / self.roots
        canal = np.array([(-2, 0.24), (2, 0.24), (1, 0.6), (0, 0.97), (-1, 0.6)]) * (half, 1)
        drift = np.array([(0.5, 0), (0.5, 0), (1, 0), (1, 0), (1, 0)])
        return [self.place((canal + x * drift).tolist()) for x in centres]


def draw_panoramic(rng: np.random.Generator, restoration: str) -> tuple[np.ndarray, np.ndarray]:
    """The 8-bit image, whose dominant restoration is the given one, and its teeth."""
    image, regions = draw_regions(rng, restoration)
    return image, regions["tooth"]


def draw_regions(
    rng: np.random.Generator, restoration: str
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """That image, with a mask of its teeth and one for each kind of restoration."""
    image, shapes = draw_shapes(rng, restoration)
    masks = {name: np.zeros(image.shape, np.float32) for name in ("tooth", *RESTORATIONS)}
    for label, outlines in shapes:
        for outline in outlines:
            fill(masks.get(label, masks["tooth"]), outline)
    return image, {name: mask > 0 for name, mask in masks.items()}


def draw_shapes(
    rng: np.random.Generator, restoration: str, child: bool = False
) -> tuple[np.ndarray, list[tuple[str, list[np.ndarray]]]]:
    """The image, with the outlines of each numbered tooth and each restoration.

    A `child` still has its primary canines and molars.
    """
    middle, bite = WIDTH / 2 + rng.normal(0, 8), HEIGHT * 0.56 + rng.normal(0, 8)
    smile, scale = rng.uniform(15, 42), rng.uniform(0.9, 1.08)

    def bite_line(x: np.ndarray | float) -> np.ndarray:
        return np.asarray(bite - smile * ((x - middle) / 190) ** 2)

    image = _skull(rng, middle, bite_line)
    teeth = _arches(rng, middle, bite_line, scale, child)
    dentine, detail, metal = np.zeros((3, HEIGHT, WIDTH), np.float32)
    present = rng.random(len(teeth)) > rng.uniform(0.02, 0.2)
    back = [index for index, tooth in enumerate(teeth) if 3 <= tooth.position <= 6]
    restored = rng.choice(back, rng.integers(2, 5), replace=False)
    shapes = [(restoration, _restore(teeth, present, index, restoration)) for index in restored]
    for outline in (outline for _, outlines in shapes for outline in outlines):
        fill(metal, outline, 0.97)
    for tooth in (tooth for tooth, there in zip(teeth, present, strict=True) if there):
        shapes.append((tooth.number, [whole := tooth.place(CROWN + ROOTS[tooth.roots])]))
        fill(dentine, whole)
        fill(detail, tooth.place(CROWN), rng.uniform(0.22, 0.32))
        for canal in tooth.canals():
            fill(detail, canal, -0.11)

    ligament = blur(dentine, 1.6) * (1 - dentine)
    image += rng.uniform(0.13, 0.2) * dentine + blur(detail, 1.2) - 0.14 * ligament
    image = blur(np.maximum(image, metal), rng.uniform(0.7, 1.2))
    image = image.clip(0, 1) ** rng.uniform(0.8, 1.25) * rng.uniform(0.85, 1.0)
    image += rng.normal(0, rng.uniform(0.012, 0.025), image.shape)
    return np.rint(255 * image.clip(0, 1)).astype(np.uint8), shapes


def _skull(
    rng: np.random.Generator, middle: float, bite_line: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    y, x = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    side, below = np.abs(x - middle), y - bite_line(x)

    def blob(across: float, down: float, width: float, height: float) -> np.ndarray:
        return np.asarray(
            np.exp(-((((side - across) / width) ** 2 + ((below - down) / height) ** 2) ** 2))
        )

    jaw_edge = 112 - 25 * (side / 270) ** 6
    mandible = (below > 24) & (below < jaw_edge) & (side < 285)
    ramus = (side > 215 - 0.12 * below.clip(-150, 0)) & (side < 285) & (below < jaw_edge) & (y > 25)
    maxilla = (below < -24) & (below > -105) & (side < 200)
    bone = blur((mandible | ramus | maxilla).astype(np.float32), 2.5)
    cortex = blur((mandible & (below > jaw_edge - 9)).astype(np.float32), 1.5)
    palate = np.exp(-(((below + 100 - 25 * (side / 200) ** 2) / 5) ** 2)) * (side < 215)
    spine = np.exp(-((side / 38) ** 2)) + 1.8 * blob(315, 40, 22, 130)

    image = 0.1 + 0.12 * blob(0, -50, 330, 170) + bone * rng.uniform(0.2, 0.3)
    image += 0.16 * cortex + 0.3 * palate + rng.uniform(0.08, 0.2) * spine
    image += rng.uniform(0.1, 0.22) * blob(250, -20, 40, 90)
    image -= 0.17 * blob(120, -92, 52, 30) + 0.14 * blob(22, -135, 16, 32)
    image += 0.022 * bone * mottle(rng, x.shape, 1.3) + 0.025 * mottle(rng, x.shape, 14)
    return np.asarray(image, np.float32)


def _arches(
    rng: np.random.Generator,
    middle: float,
    bite_line: Callable[[float], np.ndarray],
    scale: float,
    child: bool,
) -> list[Tooth]:
    teeth, opening = [], rng.uniform(1.5, 5)
    for quadrant, rootward, side in ((1, -1, -1), (2, -1, 1), (4, 1, -1), (3, 1, 1)):
        edge = 0.0
        for position in range(len(ARCH)):
            number = f"{quadrant + 4 * (child and 2 <= position <= 4)}{position + 1}"
            usual_width, usual_length, roots = usual_shape(number)
            narrow = 0.8 if rootward == 1 and position < 2 else 1.0
            width = usual_width * scale * narrow * rng.uniform(0.93, 1.07)
            length = usual_length * scale * rng.uniform(0.9, 1.08)
            x = middle + side * (edge + width / 2)
            edge += width + rng.uniform(0.3, 1.8)
            lean = side * position * (0.045 if rootward == 1 else 0.004) + rng.normal(0, 0.04)
            axes = np.array([[width, -rootward * width * lean], [length * lean, rootward * length]])
            origin = np.array([x, bite_line(x) + rootward * opening])

            def place(
                outline: Outline, axes: np.ndarray = axes, at: np.ndarray = origin
            ) -> np.ndarray:
                return np.asarray(rounded(outline) @ axes + at)

            teeth.append(Tooth(number, position, roots, place))
    return teeth


def _restore(
    teeth: list[Tooth], present: np.ndarray, index: int, restoration: str
) -> list[np.ndarray]:
    tooth = teeth[index]
    present[index] = restoration not in ("implant", "bridge")
    if restoration == "filling":
        outlines = [tooth.place(FILLING)]
    elif restoration == "crown":
        outlines = [tooth.place(CROWN)]
    elif restoration == "implant":
        outlines = [tooth.place(CROWN), tooth.place(SCREW)]
    elif restoration == "bridge":
        present[[index - 1, index + 1]] = True
        outlines = [tooth.place(PONTIC), *(teeth[index + step].place(CROWN) for step in (-1, 1))]
    else:
        outlines = tooth.canals()
    return outlines

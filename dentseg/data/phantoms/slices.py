"""Drawn CBCT slices of one tooth: enamel, dentine, pulp, and a cavity as deep as its grade."""

import numpy as np

from dentseg.data.phantoms.drawing import blur, fill, mottle
from dentseg.data.teeth.shapes import rounded

WIDTH, HEIGHT = 128, 160
# A cavity's depth in pixels by ICDAS grade; enamel is about 9 thick, and the pulp starts near 36.
DEPTH = {1: (4.0, 6.0), 2: (7.0, 10.0), 3: (12.0, 16.0), 4: (18.0, 24.0)}

CROWN = [(33, 58), (44, 30), (38, 4), (20, -1), (0, 2), (-20, -1), (-38, 4), (-44, 30), (-33, 58)]
ROOTS = {
    1: [(-24, 95), (-6, 134), (6, 134), (24, 95)],
    2: [(-35, 95), (-27, 134), (-15, 130), (-8, 80), (8, 80), (15, 130), (27, 134), (35, 95)],
}
CORE = [(34, 60), (35, 32), (30, 12), (0, 10), (-30, 12), (-35, 32), (-34, 60)]
CHAMBER = [(-15, 36), (0, 40), (15, 36), (17, 62), (-17, 62)]


def draw_tooth(
    rng: np.random.Generator, grade: int, count: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Neighbouring 8-bit slices, each with its true lesion."""
    roots, scale, turn = int(rng.integers(1, 3)), rng.uniform(0.88, 1.05), rng.normal(0, 0.06)
    axes = scale * np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    origin = np.array([WIDTH / 2, 13]) + rng.normal(0, 1.5, 2)
    air, pulp, dentine, enamel = rng.uniform([0.08, 0.05, 0.48, 0.82], [0.2, 0.22, 0.56, 0.92])
    depth = rng.uniform(*DEPTH[grade]) if grade else 0.0
    site, half_width = rng.uniform(-14, 14), 3.5 + depth * rng.uniform(0.25, 0.4)

    def shape(points: object) -> np.ndarray:
        canvas = np.zeros((HEIGHT, WIDTH), np.uint8)
        return fill(canvas, rounded(np.array(points)) @ axes + origin) > 0

    slices = []
    for _ in range(count):
        tooth = shape(np.array(CROWN + ROOTS[roots]) + rng.normal(0, 0.4, (9 + 4 * roots, 2)))
        image = np.where(tooth, dentine, air)
        image[tooth & shape(CROWN) & ~shape([*CORE, (0, 90)])] = enamel
        image[shape(CHAMBER)] = pulp
        for apex in [0] if roots == 1 else [-21, 21]:
            canal = [(apex / 2 - 4, 52), (apex / 2 + 4, 52), (apex + 2, 100), (apex, 126)]
            image[tooth & shape([*canal, (apex - 2, 100)])] = pulp
        floor = 2 + depth * rng.uniform(0.92, 1.08)
        left, right = site - half_width, site + half_width
        cavity = [(left, -12), (right, -12), (right, floor), (left, floor)]
        lesion = tooth & shape(cavity) if grade else np.zeros_like(tooth)
        image[lesion] = air + 0.04
        noisy = blur(image, 0.9) + 0.022 * mottle(rng, image.shape, 0.6)
        slices.append((np.rint(255 * noisy.clip(0, 1)).astype(np.uint8), lesion))
    return slices

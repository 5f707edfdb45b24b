import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import (
    REPOSITORY,
    finished,
    picture,
    read_mask,
    result,
    run,
    save,
    table,
    train,
    write_set,
)
from numbered import write_numbered
from skimage.morphology import convex_hull_image

import dentseg
from dentseg.errors import UserError

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"```(?:{language})\n(.*?)```", text, re.DOTALL)


def test_the_python_example(small_set, tmp_path):
    (tmp_path / "mine").symlink_to(small_set)
    save(tmp_path / "radiograph.png", picture(size=(99, 51))[0])
    names = {}
    exec(*blocks("predicting.md", "python"), names)
    assert (len(names["folds"]), len(names["cases"]), names["mask"].shape) == (4, 8, (51, 99))


def test_the_numbering_example(tmp_path, capsys):
    (fold,) = train(
        write_numbered(tmp_path / "set"), "runs", "task=numbering", "method=atlas", "folds=2"
    )
    run("export", f"model={fold}", "output=bundle")
    save(tmp_path / "radiograph.png", picture(size=(300, 150))[0])
    names = {}
    exec(*blocks("numbering.md", "python"), names)
    present = set(names["numbers"].ravel()) - {0}
    assert len(present) > 20
    assert not present & set(map(int, names["missing"]))


def test_extending_from_outside(small_set, tmp_path, monkeypatch, capsys):
    for block in blocks("extending.md", "python|yaml"):
        path = Path(block.splitlines()[0].removeprefix("# "))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)
    for seed in range(10):
        for name, array in zip(("scan", "teeth"), picture(seed), strict=True):
            save(tmp_path / f"archive/p{seed // 2}/v{seed % 2}/{name}.png", array)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])  # as for `dentseg`
    monkeypatch.setenv("DENTSEG_DATA", str(small_set))
    for command in "".join(blocks("extending.md", "sh")).splitlines():
        run(*shlex.split(command)[1:])
    shown = capsys.readouterr().out
    assert "unet-resnet10" in shown
    assert "10, in 5 independent groups" in shown

    fold = next(Path("runs").glob("*/brightest-share-*/seed-0/fold-0"))
    with pytest.raises(UserError, match="trust=my_lab"):
        dentseg.load(fold)
    assert 0.1 < dentseg.load(fold, trust=["my_lab"]).predict(picture()[0]).mask.mean() < 0.2

    fold = finished("arch-runs")[0]
    cases = table(fold / "cases.csv")
    hulls = [convex_hull_image(read_mask(small_set / f"masks/{case}.png")) for case in cases.case]
    assert (cases.tp + cases.fn).tolist() == [hull.sum() for hull in hulls]
    errors = 100 * (cases.fp - cases.fn).abs() / (cases.tp + cases.fn)
    assert result(fold)["metrics"]["area_error"] == pytest.approx(errors.mean())
    summary = table(Path("arch-runs/report/summary.csv"))
    assert summary.name.tolist() == ["atlas", "otsu"]
    assert summary.area_error.is_monotonic_increasing
    other = write_set(tmp_path / "other", 2, first_seed=50)
    run("evaluate", "runs=arch-runs", f"test.root={other}", "trust=my_task", "radiographs=false")
    assert "area_error" in result(next(fold.glob("tests/*")))["metrics"]
    with pytest.raises(UserError, match="trust=my_task"):
        dentseg.load(fold)
    run("predict", f"model={fold}", f"input={small_set}/images", "output=out", "trust=my_task")
    assert table(Path("out/predictions.csv")).area[0] == read_mask("out/masks/0.png").sum()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]

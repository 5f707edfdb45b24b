"""Several folders, published and saved splits, and a fold for each clinic."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import open_set, picture, result, run, save, table, train, write_set
from hypothesis import given
from hypothesis import strategies as st
from numbered import write_numbered

from dentseg.data.splits.folds import spread_order
from dentseg.errors import UserError


@pytest.fixture
def two(tmp_path):
    """The same file names, in two layouts."""
    tufts = write_set(tmp_path / "south", 4, "Radiographs", "Segmentation/teeth_mask", 20)
    return [write_set(tmp_path / "north", 6), tufts]


def listed(roots):
    return f"[{','.join(map(str, roots))}]"


def test_each_folder_has_its_own_layout_table_and_rules(two):
    for path in two[1].glob("Segmentation/*/*"):
        save(path, ~picture(20 + int(path.stem), (150 + int(path.stem) % 3, 70))[1])
    assert "data.sources.south.invert_masks=true" in open_set(two).errors[0]
    data = open_set(two, sources={"South": {"invert_masks": True}}, exclude=["5", "south/0"])
    assert not data.errors
    assert data.excluded == ["north/5", "south/0"]
    assert data.cases[-1].metadata == {"label": "bridge", "device": "new", "source": "south"}
    assert all(mask.area < 0.3 for mask in data.masks.values())
    assert {fold for name, fold in data.split.items() if "south" in name} == {0, 1}
    with pytest.raises(UserError, match="could be north/1 or south/1"):
        open_set(two, exclude=["1"])


def test_the_order_of_the_folders_changes_nothing_and_namesakes_are_told_apart(two, tmp_path):
    assert open_set(two).fingerprints == open_set(two[::-1]).fingerprints
    moved = [Path(shutil.move(root, tmp_path / f"{root.name}ern/data")) for root in two]
    assert open_set(moved).sources == ["northern-data", "southern-data"]


def test_a_copy_in_another_folder_shares_its_fold_and_stops_fold_by(two):
    for part, place in (("images", "Radiographs"), ("masks", "Segmentation/teeth_mask")):
        shutil.copy(two[0] / part / "2.png", two[1] / place / "9.png")
    assert open_set(two).copies == [["north/2", "south/9"]]
    with pytest.raises(UserError, match=r"data.exclude=\[south/9\]"):
        open_set(two, fold_by="source")


def test_equal_patient_ids_in_two_folders_are_asked_about(two):
    for root in two:
        (root / "labels.csv").write_text("image,patient\n0,P1\n")
    with pytest.raises(UserError, match=r"data\.same_patients"):
        open_set(two)
    groups = [open_set(two, same_patients=same).groups["south/0"] for same in (True, False)]
    assert groups == ["north/0", "south/0"]


def test_classes_are_joined_over_the_folders(two):
    (two[1] / "labels.csv").write_text("image,label\n0,Bridge\n1,Bridge\n2,implant\n3,implant\n")
    assert open_set(two, "restorations").label_set.names == ("bridge", "filling", "implant")


def test_numbering_rules_are_a_folders_own_and_an_unlabelled_finding_is_refused(tmp_path):
    lower = str.maketrans("3478", "4387")
    roots = [write_numbered(tmp_path / "a", 3)]
    roots += [write_numbered(tmp_path / "b", 3, lambda n: n[0].translate(lower) + n[1], 8)]
    assert "data.sources.b.swap_quadrants" in open_set(roots, "numbering").errors[0]
    rules = {"b": {"swap_quadrants": [3, 4]}}
    assert not open_set(roots, "numbering", sources=rules).errors
    for path in roots[1].glob("annotations/*"):
        drawn = json.loads(path.read_text())
        drawn["shapes"] = [shape for shape in drawn["shapes"] if shape["label"].isdigit()]
        path.write_text(json.dumps(drawn))
    with pytest.raises(UserError, match="No label in b is"):
        open_set(roots, "numbering", sources=rules)
    assert not open_set(roots, "numbering", sources=rules, regions=["filling"]).errors


def test_the_report_leads_with_each_clinic_that_was_left_out(two, capsys):
    folds = train(listed(two), "runs", "-m", "method=atlas", "data.fold_by=source", "fold=0,1")
    assert list(table(folds[1] / "cases.csv").case) == [f"south/{n}" for n in range(4)]
    run("evaluate", "radiographs=false")
    north, south = (result(fold)["metrics"]["dice_pooled"] for fold in folds)
    shown = capsys.readouterr().out
    assert f"reaches Dice {north:.4f} on north, {south:.4f} on south." in shown
    assert table(Path("runs/report/tables/scores.csv"))["On south"][0] == pytest.approx(south)
    run("export", f"model={folds[0]}", "output=bundle")
    card = Path("bundle/MODEL_CARD.md").read_text()
    assert f"Dice on south, left out of training | {south:.4f}" in card


def test_any_column_makes_the_folds_whatever_its_letter_case(tmp_path):
    root = write_set(tmp_path / "set", 4)
    (root / "labels.csv").write_text("image;Ward\n0;B\n1;a\n2;b\n3;B\n")
    data = open_set(root, fold_by="ward")
    assert (data.fold_names, list(data.split.values())) == (["a", "B"], [1, 0, 1, 1])


def test_mistakes_get_one_message_before_any_training(two, refused):
    (two[0] / "labels.csv").write_text("image,site\n" + "\n".join(f"{n},x" for n in range(6)))
    one, both = f"data.root={two[0]}", f"data.root={listed(two)}"
    for settings, message in [
        ([f"data.root=[{two[0]},nowhere]"], "nowhere does not exist"),
        ([f"data.root=[{two[0]},{two[0]}]"], "twice"),
        ([one, "data.fold_by=site"], "the one value “x”"),
        ([one, "data.fold_by=source"], "data.root=[A,B]"),
        ([both, "data.fold_by=site"], "no value for south/0"),
        ([both, "data.fold_by=source", "folds=2"], "folds has no effect"),
        ([both, "data.sources.suoth.invert_masks=true"], "Did you mean south?"),
        ([both, "data.sources.south.notation=fdi"], "no effect on task=teeth"),
        ([one, "data.fraction=0.05"], "leaves no case"),
        ([one, "data.fraction=0"], "above 0"),
        ([one, "data.subset=train"], "have neither"),
        ([one, "data.split=nowhere.csv"], "cannot be read"),
    ]:
        assert message in refused("train", "method=atlas", *settings)
    assert not Path("runs").exists()


@pytest.mark.parametrize("by_column", [False, True])
def test_a_published_split_is_named_and_can_be_kept(tmp_path, capsys, by_column):
    if by_column:
        rows = (f"{n},{'Train' if n < 6 else 'Test'}" for n in range(9))
        (write_set(tmp_path / "set", 9) / "labels.csv").write_text(
            "\n".join(["image,split", *rows])
        )
    else:
        for part, count, seed in (("Train", 6, 0), ("Test", 3, 20)):
            (write_set(tmp_path / "set" / part, count, first_seed=seed) / "labels.csv").unlink()
    assert "data.subset=[train] fold=all" in " ".join(open_set(tmp_path / "set").notes)
    (fold,) = train("set", "runs", "method=atlas", "data.subset=[train]", "fold=all")
    assert result(fold)["training_cases"] == 6
    run("evaluate", "test.root=set", "test.subset=test")
    score = result(next(fold.glob("tests/*")))["metrics"]["dice_pooled"]
    assert f"of 3 cases, atlas (fold=all) reaches Dice {score:.4f}" in capsys.readouterr().out


def test_a_saved_split_keeps_every_case_in_its_fold(tmp_path):
    root = write_set(tmp_path / "set", 14)
    (fold,) = train(root, "runs", "method=atlas", "data.exclude=[13]")
    before = open_set(root, folds=5, exclude=["13"]).split
    assert not open_set(root, folds=5, exclude=["1", "2", "13"]).split.items() <= before.items()
    after = open_set(root, exclude=["1", "2"], split=str(fold.parents[2])).split
    assert after.pop("13") in range(5)
    assert after == {name: place for name, place in before.items() if name not in ("1", "2")}
    new = write_set(tmp_path / "new", 3, first_seed=50)
    both = open_set([root, new], split=str(fold.parents[2]))
    assert {name: both.split[f"set/{name}"] for name in before} == before


@given(st.lists(st.sampled_from("ab"), min_size=1, max_size=40), st.integers(0, 99))
def test_any_first_part_of_the_order_has_its_share_of_each_class(classes, seed):
    labels = dict(zip(map(str, range(40)), classes, strict=False))
    order = spread_order({name: name for name in labels}, labels, seed)
    assert sorted(order) == sorted(labels)
    for count in range(len(order)):
        share = count * classes.count("a") / len(classes)
        assert abs([labels[name] for name in order[:count]].count("a") - share) <= 1

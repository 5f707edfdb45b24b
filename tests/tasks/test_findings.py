"""task=findings, and what the report shows of classifiers."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    SMALL_NETWORK,
    SMALL_RECIPE,
    open_set,
    picture,
    result,
    run,
    save,
    table,
    train,
    write_set,
)
from numbered import mouth_picture, write_labelme
from sklearn.metrics import auc, roc_auc_score

import dentseg
from dentseg.cli.config.expand import compose_inspection
from dentseg.errors import UserError
from dentseg.methods.networks.classifiers import PaperCnn
from dentseg.methods.networks.models.activations import compute_logits_and_maps
from dentseg.methods.storage import build_method
from dentseg.report.sections.class_scores import mean_roc
from dentseg.report.sections.mistakes import with_map

CELLS = ["bridge|filling", "", "Filling; implant", "none", "bridge", "filling + bridge"] * 2


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    root = write_set(tmp_path_factory.mktemp("data") / "listed", len(CELLS))
    rows = (f"{index},{cell},{index // 6}" for index, cell in enumerate(CELLS))
    (root / "labels.csv").write_text("\n".join(["image,Findings,fold", *rows]))
    return root


@pytest.fixture
def drawn(tmp_path):
    for index, kind in enumerate(["filling", "bridge"] * 3):
        image, shapes = mouth_picture(index, kind)
        save(tmp_path / f"drawn/images/{index}.png", image)
        write_labelme(tmp_path / f"drawn/annotations/{index}.json", shapes)
    return tmp_path / "drawn"


def test_the_column_lists_them(listed):
    data = open_set(listed, "findings")
    assert data.label_set.names == ("bridge", "filling", "implant")
    found = [data.findings[str(index)].names for index in range(4)]
    assert found == [("bridge", "filling"), (), ("filling", "implant"), ()]
    merged = open_set(listed, "findings", regions=["fixed=bridge", "fixed=implant"])
    assert [merged.findings[name].names for name in "012"] == [("fixed",), (), ("fixed",)]


def test_cells_as_people_write_them(tmp_path):
    root, both = write_set(tmp_path / "set", 6), ("bridge", "crown/filling")
    cells = ["bridge & implant", "\"['bridge', 'crown/filling']\"", "[]", "Normal", "0", "bridge"]
    rows = ["image,findings", *(f"{index},{cell}" for index, cell in enumerate(cells))]
    (root / "labels.csv").write_text("\n".join(rows))
    found = [one.names for one in open_set(root, "findings").findings.values()]
    assert found == [("bridge", "implant"), both, (), (), (), ("bridge",)]
    (root / "labels.csv").write_text("\n".join([*rows[:-1], "5,N/A"]))
    with pytest.raises(UserError, match="nobody looked: 5"):
        open_set(root, "findings")


def test_a_guess_has_an_auc_of_a_half_in_every_subgroup(tmp_path):
    root = write_set(tmp_path / "set", 8)
    rows = (f"{n},{'x' * (n in (0, 1, 2, 4))},{n // 4},{'ab'[n % 2]}" for n in range(8))
    (root / "labels.csv").write_text("\n".join(["image,findings,fold,site", *rows]))
    train(root, "runs", "-m", "task=findings", "method=majority", "fold=0,1")
    run("evaluate", "radiographs=false")
    assert list(table(Path("runs/report/tables/subgroups-1.csv")).iloc[0, 1:]) == [0.5, 0.5]


def test_several_classes_in_a_label_are_no_class_of_their_own(tmp_path):
    root = write_set(tmp_path / "set", 3)
    with pytest.raises(UserError, match="needs a column “findings”"):
        open_set(root, "findings")
    (root / "labels.csv").write_text("image,label\n0,bridge|filling\n1,bridge\n")
    with pytest.raises(UserError, match="task=findings"):
        open_set(root, "restorations")
    assert "no row in labels.csv: 2" in open_set(root, "findings").errors[0]


@pytest.mark.parametrize("method", ["majority", "svm", "hgwo-pso-svm", "cnn", "transfer"])
def test_a_classifier_gives_each_finding_a_probability_and_predicts_its_record(listed, method):
    quicker = ["method.swarm.iterations=2"] * (method == "hgwo-pso-svm")
    (fold,) = train(listed, "runs", *SMALL_NETWORK, "task=findings", f"method={method}", *quicker)
    cases, names = table(fold / "cases.csv"), ["bridge", "filling", "implant"]
    aucs = [roc_auc_score(cases[f"has_{name}"], cases[f"p_{name}"]) for name in names]
    assert result(fold)["metrics"]["macro_auc"] == pytest.approx(np.mean(aucs))
    if method == "transfer":
        run("export", f"model={fold}", "output=bundle")
    found = dentseg.load("bundle" if method == "transfer" else fold).predict(
        listed / "images/0.png"
    )
    assert list(found.probabilities.values()) == pytest.approx(
        [cases[f"p_{name}"][0] for name in names], abs=1e-4
    )
    assert found.findings == [name for name in names if found.probabilities[name] > 0.5]


def test_annotations_give_them_and_a_numbering_model_stands_beside(drawn, refused):
    findings = open_set(drawn, "findings").findings
    assert [findings[name].names for name in "01"] == [("filling",), ("bridge",)]
    numbering = [
        "task=numbering",
        "method=external",
        f"method.masks={drawn}/annotations",
        "folds=2",
    ]
    model = train(drawn, "numbered", *numbering)[0].parents[1]
    settings = ["task=findings", "method=numbering-records", f"method.model={model}", "folds=3"]
    assert "Finish its folds" in refused("train", f"data.root={drawn}", *settings)
    train(drawn, "numbered", *numbering, "fold=1")
    assert result(train(drawn, "runs", *settings)[0])["metrics"]["all_right"] == 1
    save(drawn / "images/0.png", mouth_picture(50)[0])
    assert "another image named 0" in refused("train", f"data.root={drawn}", *settings)


def test_the_report_has_curves_intervals_mistakes_and_maps(listed):
    settings = ["task=findings", "method=logistic,cnn", "fold=0,1"]
    train(listed, "runs", "-m", *SMALL_NETWORK, *settings)
    run("evaluate")
    cases = dentseg.records("runs", cases=True).query("name == 'logistic'")
    row = table(Path("runs/report/tables/per-class.csv")).set_index(["Model", "Class"])
    bridge = row.loc["logistic", "bridge"]
    assert bridge.Recall == pytest.approx(cases.tp_bridge.sum() / cases.has_bridge.sum())
    assert bridge["Recall low"] < bridge["Recall high"]
    assert Path("runs/report/figures/class-curves.png").exists()
    assert len(table(Path("runs/report/tables/mistakes.csv"))) > 0
    assert len(list(Path("runs").glob("*/cnn-*/*/*/activations/*.png"))) == len(CELLS)

    shutil.rmtree(next(Path("runs").glob("*/logistic-*")))
    run("evaluate")
    cases = dentseg.records("runs", cases=True)
    likeliest = cases.set_index(cases.case.astype(str)).filter(regex="^p_").idxmax(axis=1)
    mistakes = table(Path("runs/report/tables/mistakes.csv"))
    assert list("p_" + mistakes["Map of"]) == list(likeliest[mistakes.Case.astype(str)])


def test_the_roc_curves_area_is_the_mean_auc_however_each_fold_scales_its_scores():
    rng, runs = np.random.default_rng(0), np.arange(120) % 4
    true = (rng.random(120) < 0.3) & (runs < 3)
    scores = (rng.normal(size=120) + 2 * true).round() + 5 * runs
    aucs = [roc_auc_score(true[runs == run], scores[runs == run]) for run in range(3)]
    assert auc(*mean_roc(true, scores, runs)) == pytest.approx(np.mean(aucs), abs=0.001)


def test_a_response_that_is_everywhere_colours_only_its_peak():
    picture, activations = np.full((2, 3), 100, np.uint8), np.full((2, 3), 200, np.uint8)
    assert (with_map(picture, activations) == 100).all()
    activations[0, 1] = 255
    assert np.argwhere((with_map(picture, activations) != 100).any(2)).tolist() == [[0, 1]]


def test_a_map_is_the_class_activation_map_under_a_pooled_linear_head():
    features, weights = torch.rand(1, 5, 3, 4), torch.tensor([[0.0] * 5, [3, -1, 2, 0, 1]])
    _, (seen,) = compute_logits_and_maps(features, lambda x: x.mean((2, 3)) @ weights.T)
    expected = torch.einsum("c,cyx->yx", weights[1], features[0]).relu()
    assert torch.allclose(seen, expected / expected.max(), atol=1e-6)


def test_a_map_under_max_pooling_marks_only_the_maximum():
    features = torch.tensor([[[[1.0, 3], [2, 2]]]])
    _, (seen,) = compute_logits_and_maps(features, lambda x: x.amax((2, 3)))
    assert seen.tolist() == [[0, 1], [0, 0]]


def test_the_cnns_map_marks_only_places_that_its_dense_layer_reads():
    reader = torch.nn.Linear(6, 1, bias=False)
    reader.weight.data = torch.tensor([[0.0, 2, 0, 0, 0, 1]])
    body = torch.nn.Sequential(torch.nn.Identity(), torch.nn.Flatten(), reader)
    _, (seen,) = PaperCnn.compute_logits_and_cam(body, torch.tensor([[[[9.0, 1, 9], [9, 9, 1]]]]))
    assert seen.tolist() == [[0, 1, 0], [0, 0, 0.5]]


@pytest.mark.parametrize("encoder", ["dinov2-small", "swin-tiny", "pvt-v2-b0"])
def test_transfer_takes_transformers(small_set, encoder):
    settings = ["task=restorations", "method=transfer", f"encoder={encoder}", "width=96"]
    (fold,) = train(small_set, "runs", *SMALL_RECIPE, *settings, "trainer.max_steps=1")
    found = dentseg.load(fold, "cpu").predict(picture()[0])
    assert found.activation_map.shape == ((4, 6) if encoder == "dinov2-small" else (2, 3))
    assert sum(found.probabilities.values()) == pytest.approx(1)


def test_transfer_hands_timm_the_encoders_options():
    def with_option(option):
        settings = ["task=findings", "encoder=mobilenetv3-small", "encoder.pretrained=false"]
        return build_method(compose_inspection([*settings, f"+encoder.options.{option}"]).method)

    assert with_option("drop_rate=0.5").build(False).drop_rate == 0.5
    for option in ("nonsense=1", "num_classes=2"):
        with pytest.raises(UserError, match=option.partition("=")[0]):
            with_option(option).check([])


def test_a_run_says_when_its_model_is_at_chance(small_set, capsys):
    blind = "method.estimator=sklearn.dummy.DummyClassifier", "~method.parameters"
    train(small_set, "runs", "-m", "task=restorations", "method=tree", *blind, "fold=0,1")
    assert "at chance on this fold: its kappa of 0.00" in capsys.readouterr().out
    run("evaluate", "radiographs=false")
    assert "No better than a guess in most folds: tree." in capsys.readouterr().out
    (fold,) = train(small_set, "teeth", "method=otsu", "method.threshold=0")
    assert "marking the whole image" in result(fold)["at_chance"]
    assert result(train(small_set, "good", "method=atlas")[0])["at_chance"] is None

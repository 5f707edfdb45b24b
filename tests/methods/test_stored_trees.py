"""Decision trees keep one stored layout, and a damaged tree is rejected before it is used."""

import io
import json
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import skops.io
from helpers import REPOSITORY, table
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

import dentseg
from dentseg.errors import UserError
from dentseg.methods.features.classifier import TRUSTED
from dentseg.runs.stored_trees import convert_trees_for_loading, convert_trees_for_storage


@pytest.fixture(scope="module")
def archive_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-2")
    shutil.unpack_archive(REPOSITORY / "tests/stored/format-2.zip", directory)
    return directory


def find_fold(archive_directory, method):
    return next(archive_directory.glob(f"runs/*/{method}-*/seed-0/fold-0"))


def read_members(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as source:
        return {name: source.read(name) for name in source.namelist()}


def parse_schema(members):
    trees = []

    def collect_tree(node):
        if node.get("__loader__") == "TreeNode":
            trees.append(node)
        return node

    return json.loads(members["schema.json"], object_hook=collect_tree), trees


def get_layouts(archive):
    members = read_members(archive)
    return {
        (
            len(tree["__reduce__"]["args"]["content"]),
            np.load(io.BytesIO(members[tree["content"]["content"]["nodes"]["file"]])).dtype,
        )
        for tree in parse_schema(members)[1]
    }


@pytest.mark.parametrize("method", ["tree", "forest", "xgboost"])
def test_trees_from_earlier_versions_predict_their_record(archive_directory, method):
    fold = find_fold(archive_directory, method)
    with warnings.catch_warnings(action="error", category=UserWarning):
        model = dentseg.load(fold)
    cases = table(fold / "cases.csv")
    paths = [archive_directory / f"phantoms/images/{case}.png" for case in cases.case]
    probabilities = [model.predict(path).probabilities["bridge"] for path in paths]
    assert probabilities == pytest.approx(cases.p_bridge.tolist())


@pytest.mark.parametrize(
    "estimator",
    [DecisionTreeClassifier(ccp_alpha=0.005), RandomForestClassifier(5), ExtraTreesClassifier(5)],
)
def test_new_trees_are_stored_in_the_format_2_layout(archive_directory, estimator):
    features = np.random.default_rng(0).normal(size=(200, 6))
    estimator.set_params(random_state=0).fit(features[:100], np.arange(100) % 3)
    archive = convert_trees_for_storage(skops.io.dumps(estimator))
    released = (find_fold(archive_directory, "tree") / "model/pipeline.skops").read_bytes()
    assert get_layouts(archive) == get_layouts(released)
    for content in (archive, skops.io.dumps(estimator)):
        loaded = skops.io.loads(convert_trees_for_loading(content), trusted=TRUSTED)
        assert np.array_equal(loaded.predict_proba(features), estimator.predict_proba(features))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("left_child", 10**9),
        ("left_child", 0),
        ("right_child", -1),
        ("feature", 25),
        ("feature", -2),
        ("node_count", 0),
        ("node_count", 1000),
        ("n_features", 26),
        ("n_features", 10**12),
    ],
)
def test_damaged_tree_raises_user_error(archive_directory, field, value):
    shutil.copytree(find_fold(archive_directory, "tree"), "fold")
    path = Path("fold/model/pipeline.skops")
    members = read_members(path.read_bytes())
    schema, (tree,) = parse_schema(members)
    attributes = tree["content"]["content"]
    if field == "node_count":
        attributes[field]["content"] = str(value)
    elif field == "n_features":
        tree["__reduce__"]["args"]["content"][0]["content"] = str(value)
    else:
        tree_nodes = np.load(io.BytesIO(members[attributes["nodes"]["file"]]))
        tree_nodes[field][0] = value
        np.save("nodes.npy", tree_nodes)
        members[attributes["nodes"]["file"]] = Path("nodes.npy").read_bytes()
    with zipfile.ZipFile(path, "w") as destination:
        for name, content in (members | {"schema.json": json.dumps(schema)}).items():
            destination.writestr(name, content)
    with pytest.raises(UserError, match=f"is damaged .*{field}={value}"):
        dentseg.load("fold")

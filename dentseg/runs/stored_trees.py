"""Validate the decision trees in a skops file, and convert them between scikit-learn's layouts.

scikit-learn 1.10 added categorical splits: `Tree` takes a fourth argument, and each node has two
more fields. Files keep the earlier layout, so that the stored format does not depend on the
installed version.
"""

import io
import json
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields, require_fields
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF

SchemaNode = dict[str, Any]
ArchiveMembers = dict[str, bytes]

SCHEMA_FILE = "schema.json"
MAX_FEATURE_COUNT = 100_000
CATEGORICAL_FIELDS = ("left_cat_bitset", "split_kind")
SPLIT_LEAF = -1
SPLIT_NUMERIC = 0
NUMERIC_FEATURE = -1  # in place of a category count
ESTIMATOR_MODULES = ("sklearn.tree._classes", "sklearn.ensemble._forest", "sklearn.ensemble._gb")
ESTIMATOR_ATTRIBUTES = ("categorical_features", "is_categorical_")


def convert_trees_for_loading(archive: bytes) -> bytes:
    """Return the skops `archive` with its trees in the installed scikit-learn's layout.

    Raises ValueError for a tree whose indices are out of range. scikit-learn does not check them,
    so `predict` would segfault or never return.
    """
    return _rewrite_archive(archive, _convert_node_for_loading)


def convert_trees_for_storage(archive: bytes) -> bytes:
    """Return the skops `archive` with its numeric trees in the layout of scikit-learn 1.9."""
    return _rewrite_archive(archive, _convert_node_for_storage)


def _rewrite_archive(
    archive: bytes, convert_node: Callable[[SchemaNode, ArchiveMembers], None]
) -> bytes:
    with zipfile.ZipFile(io.BytesIO(archive)) as source:
        members = {name: source.read(name) for name in source.namelist()}

    def visit_node(node: SchemaNode) -> SchemaNode:
        convert_node(node, members)
        return node

    schema = json.loads(members[SCHEMA_FILE], object_hook=visit_node)
    members[SCHEMA_FILE] = json.dumps(schema).encode()
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as destination:
        for name, content in members.items():
            destination.writestr(name, content)
    return output.getvalue()


def _convert_node_for_loading(node: SchemaNode, members: ArchiveMembers) -> None:
    if node.get("__loader__") == "TreeNode":
        _validate_tree(node, members)
        if "split_kind" in NODE_DTYPE.names and len(_get_arguments(node)) == 3:
            _add_categorical_fields(node, members)
    elif node.get("__loader__") == "ObjectNode" and node["__module__"] in ESTIMATOR_MODULES:
        _validate_feature_count(node)
        _add_categorical_attributes(node)


def _convert_node_for_storage(node: SchemaNode, members: ArchiveMembers) -> None:
    if node.get("__loader__") != "TreeNode" or len(_get_arguments(node)) == 3:
        return
    if (_read_array(_get_arguments(node)[3], members) != NUMERIC_FEATURE).any():
        return  # the earlier layout cannot hold categorical splits
    del members[_get_arguments(node).pop()["file"]]
    array_node = _get_attributes(node)["nodes"]
    tree_nodes = _read_array(array_node, members)
    fields = [name for name in NODE_DTYPE.names if name not in CATEGORICAL_FIELDS]
    _write_array(array_node["file"], repack_fields(tree_nodes[fields], align=True), members)


def _validate_tree(tree: SchemaNode, members: ArchiveMembers) -> None:
    feature_count = _read_scalar(_get_arguments(tree)[0])
    node_count = _read_scalar(_get_attributes(tree)["node_count"])
    tree_nodes = _read_array(_get_attributes(tree)["nodes"], members)
    if not 0 < feature_count <= MAX_FEATURE_COUNT:
        raise ValueError(f"a tree has n_features={feature_count}, outside 1 to {MAX_FEATURE_COUNT}")
    if node_count < 1 or tree_nodes.shape != (node_count,):
        raise ValueError(f"a tree has node_count={node_count} but stores {tree_nodes.size} nodes")
    split_indices = np.flatnonzero(tree_nodes["left_child"] != TREE_LEAF)
    # A child always follows its parent, which also excludes cycles.
    valid_ranges = {
        "left_child": (split_indices + 1, node_count),
        "right_child": (split_indices + 1, node_count),
        "feature": (0, feature_count),
    }
    for field, (start, stop) in valid_ranges.items():
        values = tree_nodes[field][split_indices]
        invalid_indices = split_indices[(values < start) | (values >= stop)]
        if invalid_indices.size:
            index = invalid_indices[0]
            raise ValueError(
                f"tree node {index} has {field}={tree_nodes[field][index]}, which is out of range "
                f"for {node_count} nodes and {feature_count} features"
            )


def _validate_feature_count(estimator: SchemaNode) -> None:
    """scikit-learn checks an input's width against the estimator, and not against its tree."""
    attributes = _get_attributes(estimator)
    if "tree_" in attributes:
        expected = _read_scalar(attributes["n_features_in_"])
        actual = _read_scalar(_get_arguments(attributes["tree_"])[0])
        if actual != expected:
            raise ValueError(f"a tree has n_features={actual} but n_features_in_={expected}")


def _add_categorical_fields(tree: SchemaNode, members: ArchiveMembers) -> None:
    array_node = _get_attributes(tree)["nodes"]
    tree_nodes = require_fields(_read_array(array_node, members), NODE_DTYPE)
    is_leaf = tree_nodes["left_child"] == TREE_LEAF
    tree_nodes["split_kind"] = np.where(is_leaf, SPLIT_LEAF, SPLIT_NUMERIC)
    _write_array(array_node["file"], tree_nodes, members)

    arguments = _get_arguments(tree)
    feature_count = _read_scalar(arguments[0])
    file_name = f"category-counts-{feature_count}.npy"
    _write_array(file_name, np.full(feature_count, NUMERIC_FEATURE, np.intp), members)
    arguments.append(array_node | {"file": file_name, "__id__": None})


def _add_categorical_attributes(estimator: SchemaNode) -> None:
    attributes = _get_attributes(estimator)
    string_type = {"__class__": "str", "__module__": "builtins"}
    for name in ESTIMATOR_ATTRIBUTES:
        if name not in attributes:
            attributes[name] = string_type | {"__loader__": "JsonNode", "content": "null"}
            key_types = estimator["content"]["key_types"]["content"]
            key_types.append(string_type | {"__loader__": "TypeNode"})


def _get_arguments(tree: SchemaNode) -> list[SchemaNode]:
    return tree["__reduce__"]["args"]["content"]


def _get_attributes(node: SchemaNode) -> dict[str, Any]:
    return node["content"]["content"]


def _read_scalar(node: SchemaNode) -> int:
    return int(node["content"])


def _read_array(node: SchemaNode, members: ArchiveMembers) -> np.ndarray:
    return np.load(io.BytesIO(members[node["file"]]), allow_pickle=False)


def _write_array(file_name: str, array: np.ndarray, members: ArchiveMembers) -> None:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    members[file_name] = buffer.getvalue()

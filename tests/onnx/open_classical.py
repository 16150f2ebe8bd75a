"""The open cases of the domain ai.onnx.ml."""

from collections import defaultdict

import numpy as np

from tests.onnx.open_nodes import Input, Operators, floats, ints, op

ml = Operators("ai.onnx.ml.")
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Few values, so that features often equal their thresholds.
FEATURES = Input(("N", 4), "f4", lambda rng, shape, _: rng.choice([-1, 0, 0.5, 2, np.nan], shape))


def forest(kind, targets, least_weight=-0.3, seed=0):
    """The attributes of five trees of uneven depth, of which the first is a leaf."""
    rng, columns = np.random.default_rng(seed), defaultdict(list)

    def add(prefix, **entries):
        for name, entry in entries.items():
            columns[f"{prefix}_{name}"].append(entry)

    for tree in range(5):
        count, node = 1, 0
        while node < count:
            is_leaf = count > 6 * tree or (node > 0 and rng.random() < 0.3)
            yes, no = (0, 0) if is_leaf else (count, count + 1)
            add("nodes", treeids=tree, nodeids=node, truenodeids=yes, falsenodeids=no)
            add("nodes", modes="LEAF" if is_leaf else str(rng.choice(MODES)), featureids=int(rng.integers(4)))
            add("nodes", values=float(rng.choice([0, 0.5])), missing_value_tracks_true=int(rng.integers(2)))
            for target in range(targets if is_leaf else 0):
                add(kind, treeids=tree, nodeids=node, ids=target, weights=rng.uniform(least_weight, 0.25))
            count, node = count + 2 * (not is_leaf), node + 1
    return columns


def classical():
    x, numbers = floats("N", 4), [*np.random.default_rng(0).normal(size=12).tolist()]
    yield ml.ArrayFeatureExtractor(floats("N", "M"), [0, 0])
    yield ml.Binarizer(x, threshold=0.5)
    yield ml.Imputer(FEATURES, replaced_value_float=np.nan, imputed_value_floats=numbers[:4])
    yield ml.Imputer(ints("N", 4, dtype="i8"), replaced_value_int64=2, imputed_value_int64s=[2**40])
    yield from (ml.Normalizer(op.Relu(x), norm=norm) for norm in ("MAX", "L1", "L2"))
    yield ml.Scaler(x, offset=numbers[:4], scale=numbers[4:8])
    yield ml.Scaler(ints("N", 4, dtype="i8"), offset=[1.5], scale=[3.0])
    linear = {"coefficients": numbers, "intercepts": numbers[:3]}
    yield ml.LinearRegressor(x, targets=3, **linear)
    for transform in "NONE", "LOGISTIC", "SOFTMAX":
        yield ml.LinearClassifier(
            x, outputs=2, classlabels_ints=[7, 3, 5], post_transform=transform, **linear
        )
    yield ml.TreeEnsembleRegressor(FEATURES, n_targets=1, base_values=[2.0], **forest("target", 1))
    yield ml.TreeEnsembleRegressor(FEATURES, n_targets=2, aggregate_function="AVERAGE", **forest("target", 2))
    for labels, attributes in [
        ([7, 3, 5], forest("class", 3) | {"post_transform": "SOFTMAX", "base_values": [0.1, 0.0, -0.1]}),
        ([0, 1], forest("class", 1, least_weight=0)),
        ([4, 9], forest("class", 1) | {"post_transform": "LOGISTIC", "base_values": [0.1]}),
        ([0, 1], forest("class", 1)),
    ]:
        yield ml.TreeEnsembleClassifier(FEATURES, outputs=2, classlabels_int64s=labels, **attributes)

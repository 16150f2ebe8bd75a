"""Trees that are malformed. open_classical.py has the operators' results."""

import pytest
import tosavk

from tests.onnx.open_classical import forest, ml
from tests.onnx.open_nodes import Case, floats

GOOD = forest("target", 1)
NODES = len(GOOD["nodes_modes"])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"nodes_falsenodeids": [0] * NODES}, "cycle"),
        ({"nodes_truenodeids": [99] * NODES}, "has no node 99"),
        ({"nodes_featureids": [4] * NODES}, "feature that its input lacks"),
        ({"nodes_values": [0.0]}, "nodes_values must have"),
        ({"target_ids": [1] * len(GOOD["target_ids"])}, "weight for no result"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_tree_is_refused(change, cause):
    with pytest.raises(tosavk.Error, match=cause):
        tosavk.inspect(Case(ml.TreeEnsembleRegressor(floats(2, 4), n_targets=1, **GOOD | change)).file())

"""Split exports, as other tools read them, and past the size of one file."""

import numpy as np
import pytest
import torch
import tosavk
from safetensors.numpy import load_file
from torch import nn

from examples.cases import reference_results
from tests.models.judging import expected_arrays, relative_error

torch.manual_seed(0)


def test_arms_reference_model_runs_the_graph_on_the_librarys_reading_of_its_weights(tmp_path):
    module = nn.Sequential(
        nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.Flatten(), nn.Linear(1024, 9)
    )
    image, path = torch.randn(1, 3, 8, 8), tmp_path / "model.tosa"
    tosavk.export(module, image, path, split=True)
    weights = load_file(f"{path}.safetensors")
    results = reference_results(path, [image.numpy(), weights.pop("weight_0"), weights.pop("weight_1")])
    assert not weights
    assert relative_error(*results, *expected_arrays(module, (image,))) < 1e-5


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_split_export_gives_what_a_whole_one_does(dtype, tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3))
    image, path = torch.randn(1, 3, 8, 8), tmp_path / "model.tosa"
    options = {"dtype": dtype, "calibration": [image] if dtype == "int8" else None}
    tosavk.export(module, image, path, **options)
    whole, size = tosavk.load(path).run(image), path.stat().st_size
    tosavk.export(module, image, path, split=True, **options)
    assert path.stat().st_size < size / 2
    np.testing.assert_array_equal(tosavk.load(path).run(image)[0], whole[0], strict=True)


class Tables(nn.Module):
    """2.3 GiB of weights."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(200_000, 1024) for _ in range(3))

    def forward(self, ids):
        return torch.cat([table(ids) for table in self.tables])


def test_a_model_past_2_gib_is_split_unasked(tmp_path):
    module, ids, path = Tables(), torch.tensor([0, 77_777, 199_999]), tmp_path / "model.tosa"
    tosavk.export(module, ids, path, check=False)
    assert (tmp_path / "model.tosa.safetensors").stat().st_size > 2**31
    np.testing.assert_array_equal(tosavk.load(path).run(ids)[0], module(ids).detach().numpy())

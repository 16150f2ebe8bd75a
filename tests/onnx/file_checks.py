"""Files as users have them, and those that are refused."""

import os
import subprocess

import numpy as np
import pytest
import tosavk
from numpy.testing import assert_allclose, assert_array_equal
from tosavk._runtime.info import open_model

import onnx
from onnx import helper
from tests.onnx.graphs import normal, parse

RNG = np.random.default_rng(0)
X, WEIGHTS = normal(RNG, 2, 40), normal(RNG, 40, 40)
LINEAR = parse("(float[2, 40] x) => (y) { y = MatMul(x, weights) }", weights=WEIGHTS)


def assert_linear(source, device):
    assert_allclose(tosavk.load(source, device).run(X)[0], X @ WEIGHTS, atol=1e-4)


def save_external(folder, location="weights.bin"):
    folder.mkdir()
    onnx.save(
        onnx.load_from_string(LINEAR), folder / "m.onnx", save_as_external_data=True, location="weights.bin"
    )
    model = onnx.load(folder / "m.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.full
@pytest.mark.parametrize("length", ["3", "N"])
def test_external_data_of_over_two_gibibytes(length, tmp_path, device):
    rows, tables = 12_000, "abc"
    picks = " ".join(f"from_{name} = Gather({name}, i)" for name in tables)
    model = onnx.load_from_string(
        parse(f"(int32[{length}] i) => (y) {{ {picks}  y = Sum(from_a, from_b, from_c) }}")
    )
    for index, name in enumerate(tables):
        table = np.memmap(tmp_path / name, "f4", "w+", shape=(rows, 16384))
        table[[0, -1]] = [[10**index], [2 * 10**index]]
        tensor = model.graph.initializer.add(name=name, dims=table.shape, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=name)
        del table
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    indices, expected = np.int32([rows - 1, 5, 0]), np.float32([[222], [0], [111]]).repeat(16384, 1)

    assert_array_equal(tosavk.load(tmp_path / "m.onnx", device).run(indices)[0], expected)
    np.save(tmp_path / "i.npy", indices)
    subprocess.run(["tosavk", "run", "m.onnx", "-i", "i.npy", "-o", "out"], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "out/output_0.npy"), expected)
    subprocess.run(["tosavk", "convert", "m.onnx", "m.tosa", "--shape=i=3"], cwd=tmp_path, check=True)
    assert_array_equal(tosavk.load(tmp_path / "m.tosa", device).run(indices)[0], expected)
    (tmp_path / "m.tosa.safetensors").unlink()  # pytest would keep its gigabytes.


def test_external_data(tmp_path, device):
    path = save_external(tmp_path / "model")
    assert_linear(path, device)
    with pytest.raises(tosavk.InvalidModelError, match="must be given by its path"):
        tosavk.inspect(path.read_bytes())


@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-4), ("float16", 0.05)])
def test_external_data_that_stays_in_its_file(dtype, bound, tmp_path, device):
    """The importer itself reads the row, and in FP16 the whole matrix."""
    table = normal(RNG, 40, 400)
    text = "(float[2, 40] x) => (y) { row = Gather(table, last)  sum = MatMul(x, table)  y = Add(sum, row) }"
    model = onnx.load_from_string(parse(text, table=table, last=np.array(39)))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    parsed = open_model(tmp_path / "m.onnx", dtype=dtype, keep_types=True, only_loads=True)
    assert_allclose(tosavk.load(parsed, device).run(X)[0], X @ table + table[39], atol=bound)


@pytest.mark.posix
def test_a_mapped_file_that_is_cut_off_fails_the_load(tmp_path, device):
    model = parse("(float[2, 40] x) => (y) { y = MatMul(x, table) }", table=normal(RNG, 40, 400))
    onnx.save(onnx.load_from_string(model), tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    parsed = open_model(tmp_path / "m.onnx", only_loads=True)
    os.truncate(tmp_path / "w.bin", 0)
    with pytest.raises((tosavk.Error, OSError), match="w.bin"):
        tosavk.load(parsed, device)


def test_shapes_fix_the_open_sizes_of_a_variable():
    file = parse("(float[2] x, float[n, 2] rows) => (y, next) { next = Add(rows, x)  y = Neg(next) }")
    parsed = open_model(file, state=[("rows", "next")], shapes={"rows": [5, 2]})
    assert parsed.info.variables[0].shape == parsed.info.outputs[0].shape == (5, 2)
    with pytest.raises(tosavk.InputError, match=r'the variable "rows" cannot have the shape \[5, 3\]'):
        open_model(file, state=[("rows", "next")], shapes={"rows": [5, 3]})


@pytest.mark.posix
def test_external_data_in_a_download_cache(tmp_path, device):
    blobs = save_external(tmp_path / "blobs").parent
    (tmp_path / "snapshot").mkdir()
    for name, blob in {"m.onnx": "12ab", "weights.bin": "34cd"}.items():
        (tmp_path / "snapshot" / name).symlink_to((blobs / name).rename(blobs / blob))
    assert_linear(tmp_path / "snapshot/m.onnx", device)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


@pytest.mark.posix
@pytest.mark.parametrize("shared", [["weights.bin"], ["m.onnx", "weights.bin"]])
def test_external_data_in_a_store_that_repositories_share(shared, tmp_path, device):
    saved, repository = save_external(tmp_path / "saved").parent, tmp_path / "hub/models--a--b"
    for name, blob in {"m.onnx": "12ab", "weights.bin": "34cd"}.items():
        own = repository / "blobs" / blob
        stored = tmp_path / "hub/blobs" / blob[:2] / blob if name in shared else own
        stored.parent.mkdir(parents=True, exist_ok=True)
        (saved / name).rename(stored)
        path = link(repository / "snapshots/1/onnx" / name, link(own, stored) if name in shared else own)
    assert_linear(path.with_name("m.onnx"), device)
    assert_linear(link(tmp_path / "project/chosen.onnx", path.with_name("m.onnx")), device)

    # Nothing else in the cache's folder is open to the model.
    path.unlink()
    link(path, stored.rename(tmp_path / "hub/token"))
    with pytest.raises(tosavk.InvalidModelError, match="links to outside"):
        tosavk.inspect(path.with_name("m.onnx"))


@pytest.mark.posix
def test_a_link_to_a_model_in_another_folder(tmp_path, device):
    assert_linear(link(tmp_path / "project/chosen.onnx", save_external(tmp_path / "model")), device)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("../other.bin", "outside"),
        ("{}/other.bin", "outside"),
        pytest.param("link", "links to outside", marks=pytest.mark.posix),
        ("none", "No such file"),
        ("short", "too few"),
        ("pointer", "a Git LFS pointer"),
        (".", "not a regular file"),
    ],
)
def test_external_data_that_is_refused(location, cause, tmp_path):
    path = save_external(tmp_path / "model", location.format(tmp_path))
    (tmp_path / "other.bin").write_bytes(WEIGHTS.tobytes())
    (path.parent / "link").symlink_to(tmp_path / "other.bin")
    (path.parent / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n" * 4)
    (path.parent / "short").write_bytes(WEIGHTS.tobytes()[:-1])
    with pytest.raises(tosavk.InvalidModelError, match=f'tensor "weights".*{cause}'):
        tosavk.inspect(path)


def test_typed_fields_unsorted_nodes_and_unused_ones(device):
    model = onnx.load_from_string(
        parse("(float[2, 40] x) => (y) { p = MatMul(x, weights)  y = Identity(p)  z = Det(x) }")
    )
    model.graph.initializer.append(
        helper.make_tensor("weights", onnx.TensorProto.FLOAT, WEIGHTS.shape, WEIGHTS.ravel())
    )
    model.graph.input.append(helper.make_tensor_value_info("weights", onnx.TensorProto.FLOAT, WEIGHTS.shape))
    model.graph.node.reverse()
    assert_linear(model.SerializeToString(), device)


def test_a_file_cut_off_anywhere_is_refused():
    file = parse("(float[2] x) => (y) { y = Add(x, c) }", c=np.ones(2, "f4"))
    # The other domains' opsets come last, and the model is whole without them.
    for length in range(file.index(b"local") - 4):
        with pytest.raises(tosavk.InvalidModelError):
            tosavk.inspect(file[:length])


@pytest.mark.posix  # Windows would write all its zeros.
def test_an_oversized_file_is_refused_unread(tmp_path):
    with open(tmp_path / "m.onnx", "wb") as file:
        file.write(LINEAR)
        file.truncate(2**40)
    with pytest.raises(tosavk.LimitError, match="bytes"):
        tosavk.inspect(tmp_path / "m.onnx")


FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]> F{} (a) => (b) {{ {} }}'
DOUBLING = "".join(FUNCTION.format(i, f"c = local.F{i + 1}(a)  b = local.F{i + 1}(c)") for i in range(40))
# The host takes its iterations, since it knows its state.
ENDLESS = "y = Loop<body = b (i, c, v) => (d, w) { d = Identity(c)  w = Identity(v) }>(, yes, three)"
REFUSALS = {
    "cycle": ("a = Add(x, y)  y = Relu(a) }", tosavk.InvalidModelError, "cycle"),
    "undefined": ("y = Add(x, ghost) }", tosavk.InvalidModelError, '"ghost" is used, but never defined'),
    "twice": ("y = Relu(x)  y = Neg(x) }", tosavk.InvalidModelError, '"y" is defined twice'),
    "shapes": ("y = Add(x, three) }", tosavk.InvalidModelError, r'Add node "y".*\[2\] and \[3\]'),
    "index": ("y = Gather(x, far) }", tosavk.InvalidModelError, "index 5 is outside an axis of size 2"),
    "float64": (
        "d = Cast<to = 11>(x)  e = Erf(d)  y = Cast<to = 1>(e) }",
        tosavk.UnsupportedError,
        "float64",
    ),
    "elements": ("y = Expand(x, vast) }", tosavk.LimitError, "2\\^31"),
    "table": ('y = Pad<mode = "wrap">(x, long) }', tosavk.LimitError, "table of 33554432"),
    "recursion": (
        "y = local.F0(x) }" + FUNCTION.format(0, "b = local.F0(a)"),
        tosavk.LimitError,
        "call themselves",
    ),
    "doubling": (
        "y = local.F0(x) }" + DOUBLING + FUNCTION.format(40, "b = Neg(a)"),
        tosavk.LimitError,
        "too many",
    ),
    "endless": (ENDLESS + "}", tosavk.LimitError, "too many"),
}


@pytest.mark.parametrize(("nodes", "error", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_refusals(nodes, error, cause):
    constants = {
        "three": np.ones(3, "f4"),
        "far": 5,
        "long": [0, 2**25],
        "vast": [2**20, 2**20, 2],
        "yes": True,
    }
    with pytest.raises(error, match=cause):
        tosavk.inspect(parse("(float[2] x) => (y) { " + nodes, **constants))


@pytest.mark.parametrize("opset", [6, 30])
def test_opsets_that_are_not_known(opset):
    with pytest.raises(tosavk.UnsupportedError, match=f"opset {opset}"):
        tosavk.inspect(parse("(float[2] x) => (y) { y = Add(x, x) }", opset=opset))


@pytest.mark.parametrize("size", ["2", "N"])
def test_every_unsupported_node_is_listed_with_its_source_line(size):
    model = onnx.load_from_string(
        parse(f"(float[{size}] x) => (y) {{ a = local.Set(x)  b = Relu(a)  c = local.Warp(b)  y = Det(c) }}")
    )
    model.graph.node[0].name = "first\nnode"
    trace = """File "/home/user/net.py", line 7, in forward
    return self.head(x)
  File "/home/user/heads.py", line 12, in forward
    y = x.unique()
  File "/env/site-packages/torch/functional.py", line 99, in unique
    return impl(x)"""
    model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    with pytest.raises(tosavk.UnsupportedError) as refusal:
        tosavk.inspect(model.SerializeToString())
    assert str(refusal.value).splitlines() == [
        r'"local.Set" node "first\nnode" (from "heads.py:12: y = x.unique()"): the operator is not supported',
        '"local.Warp" node "c": the operator is not supported',
        '"Det" node "y": the operator is not supported',
    ]


def test_an_unbounded_int64_clip(device):
    file = parse("(int64[3] x) => (y) { y = Clip(x, zero, most) }", zero=0, most=2**63 - 1)
    assert_array_equal(tosavk.load(file, device).run([-5, 0, 2**31 - 1])[0], [0, 0, 2**31 - 1], strict=True)

"""Kernels, fast paths included, go through the compilers of GPUs that we do not own."""

import subprocess

import pytest

from bench import cases
from bench.staging import export_folder
from examples.cases import CACHE
from tests.drivers.mesa import CHIPS, compile_on, spills
from tests.oracle.conftest import ROOT, valid_graphs

SHAPES = (ROOT / "bench/costs/shapes.txt").read_text().splitlines()
WITH_MATRICES = ("rdna3", "rdna4", "nvk", "arc", "lunar-lake", "battlemage")


def assert_none_spills(chip, graphs, *, validate=True):
    device, kernels = compile_on(chip, graphs, validate=validate)
    assert any(kernel["matrix"] for kernel in kernels) == (chip in WITH_MATRICES)
    assert {kernel["graph"] for kernel in kernels if spills(kernel)} == set()
    slowest = max(kernels, key=lambda kernel: kernel["seconds"])
    print(f"{device['device']}: {len(kernels)} kernels; {slowest['graph']} took {slowest['seconds']} s")
    return kernels


@pytest.mark.parametrize("chip", CHIPS)
def test_large_products_and_attention(chip):
    products = ["fp16 conv 4096 1 4096 4096 1 1", "int8 conv 5000 1 1024 2048 1 1"]
    # Only the narrowest of these heads fits Intel's registers.
    attention = [
        "fp16 causal 12 1024 1024 16",
        "fp16 causal 12 1024 1024 64",
        "fp16 attention 1 8192 8192 512",
    ]
    kernels = assert_none_spills(chip, [*products, "int8 residual 32 56 64 256 1 1", *attention])
    in_own_layout = {kernel["graph"] for kernel in kernels if kernel["lane_order"]}
    assert (in_own_layout >= {*products, attention[0]}) == (chip in WITH_MATRICES)


@pytest.mark.full
@pytest.mark.parametrize("chip", CHIPS)
def test_the_cost_models_shapes(chip):
    assert_none_spills(chip, SHAPES)


@pytest.fixture(scope="module")
def networks():
    command = ["./dev", "python", "examples/requirements.txt", "-m", "tests.drivers.write_networks"]
    subprocess.run(command, cwd=ROOT, check=True)
    names = [*cases.FP16_NETWORKS, *cases.FP32_NETWORKS, cases.INT8_NETWORK]
    decoders = sorted(CACHE.glob("bench/decoding/[!.]*/*.tosa"))
    assert len(decoders) == 12
    return [export_folder(cases.Case.parse(name), "tosa") / "model.tosa" for name in names] + decoders


@pytest.mark.full
@pytest.mark.parametrize("chip", CHIPS)
def test_the_benchmarks_networks_and_decoding(chip, networks):
    # Without validation, so that the times that are printed are the compiler's.
    assert_none_spills(chip, networks, validate=False)


@pytest.mark.full
@pytest.mark.parametrize("chip", CHIPS)
def test_the_sample(chip, sample):
    _, kernels = compile_on(chip, valid_graphs(sample), validate=True)
    assert len(kernels) > 500

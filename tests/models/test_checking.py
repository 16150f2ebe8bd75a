"""The comparison behind `export`'s and `convert`'s check: what it lets pass, and what it does not."""

import numpy as np
import pytest
from tosavk._conversion.comparison import BOUNDS, describe_difference
from tosavk._conversion.trials import Expected

VALUES = np.random.default_rng(0).normal(size=20000).astype(np.float32)


def differs(result, wanted, kind="float32", **options):
    return describe_difference(np.asarray(result), Expected("y", np.asarray(wanted), **options), BOUNDS[kind])


def changed(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_rounding_passes_and_a_small_error_does_not_at_any_scale(scale):
    wanted = scale * VALUES
    assert not differs(wanted + scale * 1e-5 * VALUES[::-1], wanted)
    assert "is off by 0." in differs(wanted * 1.005, wanted)


def test_one_wrong_value_among_many_is_found():
    assert "in 1 of 20000 values; at [77]" in differs(changed(VALUES, 77, VALUES[77] + 0.05), VALUES)


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
@pytest.mark.parametrize("masked", [1, 19000])
def test_masked_values_hide_no_error_in_the_others(mask, masked):
    wanted = changed(VALUES, slice(masked), mask)
    assert not differs(wanted.copy(), wanted)
    assert differs(changed(wanted, slice(masked, None), VALUES[masked:] * 1.02), wanted)


def test_noise_beside_a_peak_is_no_error():
    assert not differs(changed(1e-5 * VALUES, 3, 512), changed(1e-5 * VALUES[::-1], 3, 512))


@pytest.mark.parametrize(("got", "wanted"), [(np.nan, 1), (1, np.nan), (np.inf, 1e9), (np.inf, -np.inf)])
def test_nans_and_infinities_must_agree(got, wanted):
    assert not differs(changed(VALUES, 5, got), changed(VALUES, 5, got))
    assert "NaN or an infinity" in differs(
        changed(VALUES, 5, got), changed(VALUES, 5, wanted), has_steps=True
    )


def test_a_mask_may_saturate_in_fp16_but_a_value_may_not_overflow():
    wanted = changed(VALUES, 0, -1e9)
    assert not differs(changed(VALUES, 0, -65504).astype(np.float16), wanted, "float16")
    assert differs(changed(VALUES, 0, -np.inf).astype(np.float16), wanted, "float16")


def test_integers_are_exact_unless_they_come_from_floats():
    wanted = np.arange(2**30, 2**30 + 20000)
    assert "differs in 1 of" in differs(changed(wanted, 9, 2**30 + 10), wanted, "float16")
    assert not differs(changed(wanted, 9, 0), wanted, has_steps=True)
    assert differs(changed(wanted, slice(9), 0), wanted, has_steps=True)
    assert differs([True, False], [True, True], has_steps=True)


def test_integers_count_in_all_their_bits():
    assert "it is 9223372036854775806, not 9223372036854775807" in differs([2**63 - 2], [2**63 - 1])


def test_quantized_codes_may_be_a_step_off_but_may_not_wrap():
    wanted = np.arange(-128, 127, dtype=np.int8)
    assert not differs(wanted + 1, wanted, "requantized", slack=1, zero_point=5)
    assert differs(changed(wanted, -1, -128), wanted, "requantized", slack=1, zero_point=5)


def test_shapes_must_be_equal():
    assert "has shape [1, 2], not [2]" in differs([[1.0, 1.0]], [1.0, 1.0])

"""Detect big-endian complex64 values that were read as float64, which has the same size.

The real part then lies in the high 32 bits, and the imaginary part in the low 32 bits. In float64
data the low word is zero or pseudo-random, so it rarely forms a float32 of the high word's
magnitude. Small integers with no imaginary part are valid under both types, and pass as float64.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsa_linear.files.assembly import is_integral

SIGNIFICANCE_LEVEL = 0.01
MAX_SAMPLE_SIZE = 1000
MIN_DISTINCT_COUNT = 8  # Fewer values may be dyadic fractions that end at the same bit by chance.
FLOAT32_EXPONENT_COUNT = 256
MAX_EXPONENT_DISTANCE = 64  # Beyond this, a value does not discriminate between the types.
SHORT_FLOAT32_PROBABILITY = 1e-3  # That random bits have at most four significant digits.
INTEGER_FLOAT32_PROBABILITY = 0.1  # That the high word of a dyadic fraction is an integer.


def is_probably_complex64(arrays: Sequence[Any]) -> bool:
    """Return whether the bits of the float64 `arrays` are too regular for real data."""
    two_word_samples, one_word_samples = [np.empty(0)], [np.empty(0)]
    for array in arrays:
        has_low_word = array.view(np.uint64) << 32 != 0
        two_word_samples.append(array[has_low_word][:MAX_SAMPLE_SIZE])
        one_word_samples.append(array[~has_low_word & (array != 0)][:MAX_SAMPLE_SIZE])
    two_word_values = np.unique(np.concatenate(two_word_samples))
    one_word_values = np.unique(np.concatenate(one_word_samples))
    if not len(two_word_values):
        return _fills_high_word(one_word_values)
    real_parts, imaginary_parts = _split_words(two_word_values)
    if not np.isfinite([real_parts, imaginary_parts]).all() or not imaginary_parts.all():
        return False
    if not real_parts.all():  # A purely imaginary value makes a subnormal float64.
        return True
    if _are_short_decimals(two_word_values, 11):
        return False
    imaginary_parts = np.unique(imaginary_parts)
    distance = int(np.abs(np.frexp(imaginary_parts)[1] - np.frexp(real_parts.max())[1]).max())
    if distance > MAX_EXPONENT_DISTANCE:
        return False
    probability = (2 * distance + 1) / FLOAT32_EXPONENT_COUNT
    if _are_short_decimals(imaginary_parts, 4):
        probability *= SHORT_FLOAT32_PROBABILITY
    probability **= len(imaginary_parts)
    if len(one_word_values) and is_integral(_split_words(one_word_values)[0]):
        probability *= INTEGER_FLOAT32_PROBABILITY
    return probability < SIGNIFICANCE_LEVEL


def _fills_high_word(doubles: Any) -> bool:
    """Return whether `doubles`, whose low words are zero, end in the last bits of the high word.

    A rounded float32 with no imaginary part does so. A rounded float64 fills the low word too.
    """
    candidates = doubles[(doubles.view(np.uint64) >> 32) & 0b111 != 0]
    if _are_short_decimals(candidates, 11):
        return False
    real_parts, _ = _split_words(candidates)
    return len(candidates) >= MIN_DISTINCT_COUNT or _are_short_decimals(real_parts, 4)


def _split_words(doubles: Any) -> Any:
    """Return the magnitudes of the high and the low words of `doubles`, read as float32."""
    return np.abs(doubles.astype(">f8").view(">f4")).reshape(-1, 2).T


def _are_short_decimals(values: Any, digit_count: int) -> bool:
    """Return whether each of `values` is unchanged by rounding to `digit_count` digits."""
    with np.errstate(over="ignore"):
        return all(values.dtype.type(f"{value:.{digit_count}g}") == value for value in values)

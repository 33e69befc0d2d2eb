"""Pseudo-random vectors that depend only on a seed."""

import math

import numpy as np

from sparsa import kernel
from sparsa_linear.kernels.csr import FloatArray


@kernel
def fill_with_noise(out: FloatArray, scales: FloatArray, seed: int) -> None:
    """Overwrite `out` with `scales` times uniform pseudo-random numbers of mean 0 and variance 1.

    Each number is the SplitMix64 hash of its index and `seed`, so a solve repeats exactly.
    """
    for index in range(len(out)):
        bits = np.uint64(index + 1 + (seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        out[index] = scales[index] * (np.int64(bits) * (math.sqrt(3) / 2.0**63))

"""Random matrices of many kinds, for training.

Each generator takes the target `entry_count` and a random generator `rng`, and returns a matrix.
"""

"""Instances and samples for training, `sparsa plugins check` and `sparsa warm`."""

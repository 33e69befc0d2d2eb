"""Code that several test modules and benchmarks share."""

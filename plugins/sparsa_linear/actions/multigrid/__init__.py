"""Compiled, multithreaded aggregation multigrid (Vaněk, Mandel and Brezina, 1996)."""

"""Compiled operations on vectors and CSR arrays."""

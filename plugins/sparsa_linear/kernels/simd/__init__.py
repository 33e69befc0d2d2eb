"""Kernels that are written in LLVM's instructions. No other package uses Numba's internals."""

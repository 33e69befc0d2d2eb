"""Matrices and operators on the CPU, and the validation of the caller's input."""

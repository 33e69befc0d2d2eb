"""Estimation of the cost of other policies on logged demand."""

"""Actions that build an approximate inverse of the matrix."""

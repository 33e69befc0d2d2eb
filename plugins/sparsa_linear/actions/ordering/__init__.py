"""Actions that permute rows and columns."""

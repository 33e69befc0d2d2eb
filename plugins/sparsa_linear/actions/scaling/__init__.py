"""Actions that scale rows and columns."""

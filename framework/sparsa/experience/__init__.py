"""The records of measured attempts, and their log."""

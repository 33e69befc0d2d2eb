"""The public functions that solve one system."""

"""Adapters for other libraries. Each module imports only its own host library."""

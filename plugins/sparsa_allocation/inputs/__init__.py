"""Parsing and validation of the fleet file, the log and live readings."""

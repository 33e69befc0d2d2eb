"""Timing of routes and policies in child processes and on workers."""

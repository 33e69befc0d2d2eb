"""Tools for plugin authors: contract checks, scaffolding and diagrams."""

"""The protocols, limits and names that every other layer shares."""

"""The agent, its action space, and the resolution of names. Nothing here imports Numba."""

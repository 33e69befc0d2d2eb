"""Process-level support: interruptible native calls, container limits and fork safety."""

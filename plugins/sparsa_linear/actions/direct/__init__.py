"""Complete factorisations, which serve as exact preconditioners."""

"""The vector spaces on which Krylov methods and verification run."""

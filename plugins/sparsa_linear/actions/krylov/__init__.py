"""Krylov methods. Each is a generator of residual norms over a `Task` and its `VectorSpace`."""

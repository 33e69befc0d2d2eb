"""Left-looking supernodal LDLᵀ, or LDU if A is not symmetric, in parallel and without pivoting.

A = G D⁻¹ Hᵀ, where G and H are lower triangular with the diagonal D, and equal if A is symmetric.
Each supernode is a dense row-major panel of G, and one of H.
"""

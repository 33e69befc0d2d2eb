"""LDLᵀ within the envelope, or LDU if A is not symmetric, in tiles of 4 × 4 without pivoting.

Four rows of L form a panel, which stores one vector for each column from its first tile to the
diagonal. Four columns of U form a panel likewise, unless A is symmetric. Both factors are unit
triangular, and store zeros on and beyond the diagonal. `panels[side, block]` holds the first tile
and the storage offset of a panel. Side 0 is L, and the last side is U.
"""

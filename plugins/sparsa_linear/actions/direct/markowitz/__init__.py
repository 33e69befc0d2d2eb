"""Sparse LU with Markowitz pivoting (Markowitz, 1957; Suhl and Suhl, 1990).

It suits very sparse unsymmetric matrices: circuits, flowsheets, simplex bases. Singletons are
eliminated first, then the nucleus while it is sparse. The remaining Schur complement is dense.

`steps` has three integers for each elimination step. The first is the pivot row, and the others
depend on the phase, which `phase_bounds` delimits:

    from step 0       column singletons   the pivot's index in the data of A
    phase_bounds[0]   row singletons      the same
    phase_bounds[1]   sparse pivots       the bounds of a row of U. The pivot's inverse follows it
    phase_bounds[2]   dense rows          a column of the Schur complement
    phase_bounds[3]   long rows           the same. These rows are deferred to the Schur complement
"""

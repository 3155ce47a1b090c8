"""NumPy's functions in terms of the primitive ops. Importing a file registers its rules."""

from minifuser.frontend.rules import (  # noqa: F401
    creation,
    elementwise,
    gathers,
    indexing,
    joining,
    matrix_twins,
    products,
    reductions,
    views,
)

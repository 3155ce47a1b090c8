"""Where the arrays between kernels live: their lifetimes, reuse in place, and the planner."""

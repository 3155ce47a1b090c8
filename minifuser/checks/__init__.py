"""Check each step and each kernel against NumPy, for the commands, the report and the explorer."""

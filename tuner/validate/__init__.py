"""Is a kernel right? Which cases are tried, the comparison with the reference, and the diagnosis."""

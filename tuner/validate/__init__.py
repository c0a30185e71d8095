"""Is a kernel right? The test data, the comparison with the reference, and the diagnosis."""

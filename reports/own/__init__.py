"""The report on a user's own kernels: each beside its baseline, with ours only as a reference line."""

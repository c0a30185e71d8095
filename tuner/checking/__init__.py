"""Which configurations and shapes a variant is tried on, and what is made of the verdicts."""

"""A sweep: the trials of each variant's search, the final, and the records that they leave."""

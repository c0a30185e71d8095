"""A winner put to use outside the lab: as one CUDA file, or as a callable from Python."""

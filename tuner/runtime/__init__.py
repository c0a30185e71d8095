"""Launches and graphs through CUDA's driver, on whichever library's stream and memory."""

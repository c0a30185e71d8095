"""The header language: how a CUDA file declares its parameters, its launches and where it applies."""

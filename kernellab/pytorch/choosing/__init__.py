"""Which kernel each layer of a model gets."""

"""A model as a graph: captured, fused, and cut into our layers and what lies between them."""

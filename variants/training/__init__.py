"""The operations that train a network: gradients, updates, and fusions of them.

Each is a pure function, so that it can be validated like any other. To update a weight in place,
a network passes the same buffer as `w` and as `new_w`; kernels must allow that.
`dy` is the loss's gradient at y, and `dx` at x.
"""

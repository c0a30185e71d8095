"""What is computed: operations, their tensors, and problems, which are operations at one size."""

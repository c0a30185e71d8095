// Files from LeetGPU include this for the declaration of `solve`, which their definition makes needless.

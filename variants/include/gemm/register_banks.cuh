// Registers lie in two banks, the even and the odd ones, and a multiply-add waits if it reads two from one bank.
#pragma once

inline namespace kernellab {

// A vector lies in aligned registers, so element i of the sums shares a bank with element i of an operand.
// Sum i takes its neighbour's operand instead, and whoever reads the sums swaps them back.
__device__ inline int swapped(int i) { return i ^ 1; }

// The column of multiply-add n, if the rows of a tile go back and forth. Each then has one operand in common with
// the last, which is not read again.
template <int WIDTH>
__device__ inline int zigzag(int n) {
  return n / WIDTH % 2 ? WIDTH - 1 - n % WIDTH : n % WIDTH;
}

}  // namespace kernellab

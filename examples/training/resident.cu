// The network and the examples go to the card once, and stay there.
#include "network.h"

__global__ void conv(Network* net, const Example* example) { convolve(*net, *example, blockIdx.x * blockDim.x + threadIdx.x); }

__global__ void dense(Network* net, const Example* example) { judge(*net, *example, threadIdx.x, score(*net, threadIdx.x, 0, 1)); }

__global__ void dense_back(Network* net) { fix_weights(*net, blockIdx.x * blockDim.x + threadIdx.x); }

__global__ void conv_back(Network* net, const Example* example) { fix_filters(*net, *example, blockIdx.x * blockDim.x + threadIdx.x); }

void train(Network* net, const Example* example) {
  conv<<<FEATURES / 32, 32>>>(net, example);
  dense<<<1, CLASSES>>>(net, example);
  dense_back<<<FEATURES / 32, 32>>>(net);
  conv_back<<<MAPS, K * K>>>(net, example);
}

int main(int count, char** arguments) {
  static Network net;
  start(net);
  const std::vector<Example> all = examples(count, arguments);
  Network* d_net;
  Example* d_examples;
  cudaMalloc(&d_net, sizeof net);
  cudaMalloc(&d_examples, all.size() * sizeof(Example));
  cudaMemcpy(d_net, &net, sizeof net, cudaMemcpyHostToDevice);
  cudaMemcpy(d_examples, all.data(), all.size() * sizeof(Example), cudaMemcpyHostToDevice);
  for (size_t step = 0; step < all.size(); ++step) train(d_net, d_examples + step);
  cudaMemcpy(&net, d_net, sizeof net, cudaMemcpyDeviceToHost);
  cudaFree(d_net), cudaFree(d_examples);
  print_error(net, all.size());
  return cudaGetLastError();
}

// Goes above a stranger's `solve`, and calls it in a process of its own. Each argument is a number or, for a
// pointer, a file that is read before the call and written after it.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <tuple>
#include <utility>

template <class T> struct kernellab_Argument {
  T value;
  kernellab_Argument(const char* word) : value(T(strtod(word, nullptr))) {}
  void store() {}
};

template <class T> struct kernellab_Argument<T*> {
  T* value = nullptr;
  std::string path, bytes;
  kernellab_Argument(const char* word) : path(word) {
    std::ifstream file(path, std::ios::binary);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
    void* array = nullptr;
    cudaMalloc(&array, bytes.size());
    cudaMemcpy(array, bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
    value = (T*)array;
  }
  void store() {
    cudaMemcpy(&bytes[0], (const void*)value, bytes.size(), cudaMemcpyDeviceToHost);
    std::ofstream(path, std::ios::binary) << bytes;
  }
};

template <class Result, class... T, size_t... I>
int kernellab_run(Result (*function)(T...), char** words, std::index_sequence<I...>) {
  std::tuple<kernellab_Argument<T>...> arguments{words[I + 1]...};
  cudaDeviceSynchronize(), function(std::get<I>(arguments).value...), cudaDeviceSynchronize();
  return (std::get<I>(arguments).store(), ...), 0;
}

template <class Result, class... T> int kernellab_run(Result (*function)(T...), char** words) {
  return kernellab_run(function, words, std::index_sequence_for<T...>());
}

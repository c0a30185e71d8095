// A function of the driver, looked up so that the program need not link with it. Null if it has none.
template <class Function>
static Function* driver_function(const char* symbol) {
  void* found = nullptr;
  cudaGetDriverEntryPointByVersion(symbol, &found, 12000, cudaEnableDefault);
  return reinterpret_cast<Function*>(found);
}

// A tensor map for TMA. Everything counts elements, and corners make it an im2col map.
template <class Element>
static cudaError_t encode(CUtensorMap* map, CUtensorMapDataType type, const Element* tensor, size_t reach,
                          std::vector<cuuint64_t> sizes, std::vector<cuuint64_t> strides, std::vector<cuuint32_t> box,
                          std::vector<cuuint32_t> steps, std::vector<int> lower, std::vector<int> upper,
                          CUtensorMapSwizzle swizzle) {
  static const auto tiled = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  static const auto im2col = driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  if (!tiled || !im2col) return cudaErrorInsufficientDriver;
  for (cuuint64_t& stride : strides) stride *= sizeof(Element);
  strides.push_back(0);  // the driver wants an array even for one axis
  const auto call = [&](auto function, auto... box_and_corners) {
    return function(map, type, sizes.size(), (void*)tensor, sizes.data(), strides.data(), box_and_corners...,
                    steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  if (lower.empty() ? call(tiled, box.data()) : call(im2col, lower.data(), upper.data(), box[0], box[1]))
    return cudaErrorInvalidValue;
  int driver_version = 0;
  RETURN_IF_FAILED(cudaDriverGetVersion(&driver_version));
  // These drivers set a bit that is wrong for small tensors.
  if (!lower.empty() && reach * sizeof(Element) < (1 << 17) && driver_version <= 13010)
    map->opaque[1] &= ~(1ull << 21);
  return cudaSuccess;
}

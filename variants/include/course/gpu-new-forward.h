// The class that a course file defines, in all three of its forms. The harness calls what the file has defined.
#ifndef KERNELLAB_GPU_INTERFACE
#define KERNELLAB_GPU_INTERFACE
#ifndef KERNELLAB_OPTIONAL
#define KERNELLAB_OPTIONAL
#endif

// The sizes are B, M, C, H, W and K. Nothing is named, because a file's macros may have those names.
class GPUInterface {
 public:
  void get_device_properties();

  // Host y, x and k; where to put the device's y, x and k.
  KERNELLAB_OPTIONAL void conv_forward_gpu_prolog(const float*, const float*, const float*, float**, float**, float**,
                                                  int, int, int, int, int, int);
  // The device's y, x and k or, in a file with no prolog, the host's.
  KERNELLAB_OPTIONAL void conv_forward_gpu(float*, const float*, const float*, int, int, int, int, int, int);
  // Host y; the device's y, x and k.
  KERNELLAB_OPTIONAL void conv_forward_gpu_epilog(float*, float*, float*, float*, int, int, int, int, int, int);

  // The same with a stride.
  KERNELLAB_OPTIONAL void conv_forward_gpu_prolog(const float*, const float*, const float*, float**, float**, float**,
                                                  int, int, int, int, int, int, int);
  KERNELLAB_OPTIONAL void conv_forward_gpu(float*, const float*, const float*, int, int, int, int, int, int, int);
  KERNELLAB_OPTIONAL void conv_forward_gpu_epilog(float*, float*, float*, float*, int, int, int, int, int, int, int);
};
#endif

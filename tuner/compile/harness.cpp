// The main() of a course file. It serves requests on standard input, and never sees an expected output.
// process.py has the other side of the protocol.
#define KERNELLAB_OPTIONAL __attribute__((weak))
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <gpu-new-forward.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

extern "C" {
cudaError_t cudaProfilerStart(), cudaProfilerStop();
__attribute__((weak)) void kernellab_start();  // only the emulator's runtime has it
}

namespace {

constexpr unsigned POISON = 0x7FA5A5A5;
constexpr size_t MOST_TRACED = 50000;
enum Phase { PROLOG, OP, EPILOG, DONE };

struct Request {
  int B, M, C, H, W, K, S;
  int traced;  // whether to put events around each launch
};

struct Reply {
  double phase_us[3], kernel_us;
  int launches[3], threads, registers, shared_bytes;
  int error, refusal;  // after the last method, and of the first launch that failed
  char error_text[80], refusal_text[80];
  char kernels[4096];  // the symbols of those launched, each with a space after it
};

int channel;
Request request;
Reply reply;
Phase phase;
std::vector<cudaEvent_t> events;  // before and after each launch
size_t used_events;
std::vector<const void*> launched;

template <class Transfer>
void move_all(Transfer transfer, void* data, size_t bytes) {
  for (ssize_t moved; bytes; bytes -= moved, data = (char*)data + moved)
    if ((moved = transfer(channel, data, bytes)) <= 0) _exit(0);
}

void mark(cudaStream_t stream) {
  if (!request.traced || used_events == 2 * MOST_TRACED) return;
  if (used_events == events.size()) cudaEventCreate(&events.emplace_back());
  cudaEventRecord(events[used_events++], stream);
}

void remember(const void* kernel) {
  const char* name;
  if (std::find(launched.begin(), launched.end(), kernel) != launched.end()) return;
  launched.push_back(kernel);
  const size_t used = strlen(reply.kernels);
  if (!cudaFuncGetName(&name, kernel)) snprintf(reply.kernels + used, sizeof reply.kernels - used, "%s ", name);
}

template <class Launch>
cudaError_t watched(const void* kernel, dim3 block, size_t shared, cudaStream_t stream, Launch launch) {
  mark(stream);
  const cudaError_t error = launch();
  mark(stream);
  if (phase != DONE) ++reply.launches[phase];
  if (error && !reply.refusal) reply.refusal = error;
  if (!error) remember(kernel);
  cudaFuncAttributes uses;
  if (error || !request.traced || used_events > 20 || cudaFuncGetAttributes(&uses, kernel)) return error;
  const int shared_bytes = shared + uses.sharedSizeBytes;
  if (std::pair(shared_bytes, uses.numRegs) > std::pair(reply.shared_bytes, reply.registers))
    reply.shared_bytes = shared_bytes, reply.registers = uses.numRegs, reply.threads = block.x * block.y * block.z;
  return error;
}

// For how long at least one kernel ran. Those of different streams overlap.
double busy_us() {
  std::vector<std::pair<float, float>> spans(used_events / 2);
  for (size_t i = 0; i < spans.size(); ++i) {
    cudaEventElapsedTime(&spans[i].first, events[0], events[2 * i]);
    cudaEventElapsedTime(&spans[i].second, events[0], events[2 * i + 1]);
  }
  std::sort(spans.begin(), spans.end());
  double total_ms = 0;
  float reached = spans.empty() ? 0 : spans[0].first;
  for (auto [start, end] : spans) {
    total_ms += std::max(0.f, end - std::max(start, reached));
    reached = std::max(reached, end);
  }
  return used_events < 2 * MOST_TRACED ? 1000 * total_ms : 0;
}

template <class Work>
void timed(Phase now, Work work) {
  phase = now;
  const auto start = std::chrono::steady_clock::now();
  work();
  reply.phase_us[now] = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  phase = DONE;
}

// The methods of one form. Those that the file does not define are null.
template <class... Size>
struct Methods {
  void (GPUInterface::*prolog)(const float*, const float*, const float*, float**, float**, float**, Size...) =
      &GPUInterface::conv_forward_gpu_prolog;
  void (GPUInterface::*op)(float*, const float*, const float*, Size...) = &GPUInterface::conv_forward_gpu;
  void (GPUInterface::*epilog)(float*, float*, float*, float*, Size...) = &GPUInterface::conv_forward_gpu_epilog;

  int defined() const { return !!prolog << PROLOG | !!op << OP | !!epilog << EPILOG; }

  void call(float* y, float* x, float* k, Size... sizes) const {
    alignas(64) static char room[1 << 16];  // a file's own header may give the class members
    auto& object = *(GPUInterface*)room;
    float *device_y = nullptr, *device_x = nullptr, *device_k = nullptr;
    if (prolog) timed(PROLOG, [&] { (object.*prolog)(y, x, k, &device_y, &device_x, &device_k, sizes...); });
    else device_y = y, device_x = x, device_k = k;
    timed(OP, [&] {
      (object.*op)(device_y, device_x, device_k, sizes...);
      cudaDeviceSynchronize();
    });
    if (epilog) timed(EPILOG, [&] { (object.*epilog)(y, device_y, device_x, device_k, sizes...); });
  }
};

const Methods<int, int, int, int, int, int> plain;
const Methods<int, int, int, int, int, int, int> strided;

}  // namespace

// The linker sends the file's launches here. CUDA 13 makes <<<...>>> into the second, and CUDA 12 into the first.
#define WATCH(name)                                                                                           \
  extern "C" __attribute__((weak)) cudaError_t __real_##name(const void*, dim3, dim3, void**, size_t, cudaStream_t); \
  extern "C" cudaError_t __wrap_##name(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, \
                                       cudaStream_t stream) {                                                 \
    return watched(kernel, block, shared, stream,                                                             \
                   [&] { return __real_##name(kernel, grid, block, arguments, shared, stream); });            \
  }
WATCH(cudaLaunchKernel)
WATCH(__cudaLaunchKernel)
WATCH(cudaLaunchCooperativeKernel)

extern "C" cudaError_t __real_cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void*, void**);
extern "C" cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* kernel, void** arguments) {
  return watched(kernel, launch->blockDim, launch->dynamicSmemBytes, launch->stream,
                 [&] { return __real_cudaLaunchKernelExC(launch, kernel, arguments); });
}

int main() {
  channel = dup(0);
  dup2(open("/dev/null", O_RDONLY), 0);
  setvbuf(stdout, nullptr, _IOLBF, 0);  // so that its last words are not lost in a crash
  if (kernellab_start) kernellab_start();
  int greeting[] = {plain.defined(), strided.defined(), cudaFree(nullptr)};
  move_all(write, greeting, sizeof greeting);

  // 'L' loads a layer, 'R' runs it, and 'Y' asks for the output.
  float *y = nullptr, *x = nullptr, *k = nullptr;
  size_t y_size = 0;
  auto& [B, M, C, H, W, K, S, traced] = request;
  for (char command; read(channel, &command, 1) == 1;) {
    if (command == 'L') {
      for (float* array : {y, x, k}) cudaHostUnregister(array), free(array);  // files leave them registered
      move_all(read, &request, offsetof(Request, traced));
      const size_t x_bytes = sizeof(float) * B * C * H * W, k_bytes = sizeof(float) * M * C * K * K;
      y_size = size_t(B) * M * ((H - K) / S + 1) * ((W - K) / S + 1);
      y = (float*)malloc(sizeof(float) * y_size);
      move_all(read, x = (float*)malloc(x_bytes), x_bytes);
      move_all(read, k = (float*)malloc(k_bytes), k_bytes);
    } else if (command == 'R') {
      move_all(read, &traced, sizeof traced);
      for (float* array : {y, x, k}) cudaHostUnregister(array);
      cudaGetLastError();
      std::fill_n((unsigned*)y, y_size, POISON);
      reply = {}, used_events = 0, launched.clear();
      cudaProfilerStart();
      if (strided.op) strided.call(y, x, k, B, M, C, H, W, K, S);
      else plain.call(y, x, k, B, M, C, H, W, K);
      reply.error = cudaDeviceSynchronize();
      cudaProfilerStop();
      if (!kernellab_start) reply.kernel_us = busy_us();
      snprintf(reply.error_text, sizeof reply.error_text, "%s", cudaGetErrorString(cudaError_t(reply.error)));
      snprintf(reply.refusal_text, sizeof reply.refusal_text, "%s", cudaGetErrorString(cudaError_t(reply.refusal)));
      fflush(nullptr);
      move_all(write, &reply, sizeof reply);
    } else {
      move_all(write, y, sizeof(float) * y_size);
    }
  }
}

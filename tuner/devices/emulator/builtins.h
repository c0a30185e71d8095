// CUDA's keywords, vector types, barriers, warp functions and atomics, in plain C++.

#define KERNELLAB_EMULATOR 1
#define __CUDACC__ 1
#define __global__
#define __device__
#define __host__
#define __constant__ __attribute__((aligned(EMULATOR_GAP)))
#define __grid_constant__
#define __restrict__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __builtin_assume(condition) void()
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time on one real thread, so that thread's storage holds the block's shared memory.
#define __shared__ __attribute__((aligned(EMULATOR_GAP))) thread_local

using size_t = decltype(sizeof 0);
using ptrdiff_t = long;
struct dim3 : uint3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : uint3{x, y, z} {}
  constexpr dim3(uint3 sizes) : uint3(sizes) {}
};
constexpr int warpSize = 32;
extern "C" int printf(const char*, ...);
#define memcpy emulator::copy_bytes
#define memset emulator::set_bytes
#define assert(condition) ((condition) ? void() : emulator::fail("fails the assertion " #condition))
#define __trap() emulator::fail("traps")

#define EMULATOR_VECTORS(name, T)                                               \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(longlong, long long)
EMULATOR_VECTORS(ulonglong, unsigned long long)
EMULATOR_VECTORS(short, short)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(char, signed char)
EMULATOR_VECTORS(uchar, unsigned char)
struct float3 { float x, y, z; };
struct int3 { int x, y, z; };
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }
inline int3 make_int3(int x, int y, int z) { return {x, y, z}; }
inline uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }

template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldca(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> void __stcg(T* address, T value) { *address = value; }
template <class T> void __stcs(T* address, T value) { *address = value; }
template <class T> void __stwt(T* address, T value) { *address = value; }
inline long long clock64() { return emulator::ticks(); }
inline long clock() { return emulator::ticks(); }
inline void __nanosleep(unsigned) {}

#define __syncthreads() void(emulator::barrier(__COUNTER__))
#define __syncthreads_count(vote) emulator::barrier(__COUNTER__, vote)
#define __syncthreads_or(vote) (emulator::barrier(__COUNTER__, vote) > 0)
#define __syncthreads_and(vote) (emulator::barrier(__COUNTER__, !(vote)) == 0)
inline void __threadfence() { emulator::fence(); }
inline void __threadfence_system() { emulator::fence(); }
inline void __threadfence_block() {}

namespace emulator {

template <class To, class From> To bits_as(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// `from` counts from the start of the lane's group of `width`. A lane that takes no part gives NaN.
template <class T> T shuffle(unsigned mask, T value, int from, int width) {
  unsigned present;
  const unsigned long long* values = meet_warp(mask, bits_as<unsigned long long>(value), &present);
  if (from < 0 || from >= width) return value;
  from += lane() / width * width;
  return bits_as<T>(present >> from & 1 ? values[from] : ~0ULL);
}

template <class T, class Change> T atomically(T* address, Change change) {
  struct Context { Change change; T old; } context{change};
  atomic_update(address, sizeof(T), [](void* address, void* opaque) __attribute__((no_sanitize("thread"))) {
    Context& context = *static_cast<Context*>(opaque);
    context.old = *static_cast<T*>(address);
    *static_cast<T*>(address) = context.change(context.old);
  }, &context);
  return context.old;
}

template <int... I> struct Indices {};
template <int N, int... I> struct Count : Count<N - 1, N - 1, I...> {};
template <int... I> struct Count<0, I...> : Indices<I...> {};
template <class... Parameter, int... I> void call(void (*kernel)(Parameter...), const long* args, Indices<I...>) {
  kernel((Parameter)args[I]...);
}

}  // namespace emulator

template <class... Parameter> void emulator_call(void (*kernel)(Parameter...), const long* args) {
  emulator::call(kernel, args, emulator::Count<sizeof...(Parameter)>());
}

// These are expanded below the kernel's own macros, so every name in them begins with `emulator`.
#define EMULATOR_KERNEL(index, ...)                                         \
  EMULATOR_EXPORT void emulator_kernel_##index(const long* emulator_args) { \
    emulator_call(&__VA_ARGS__, emulator_args);                             \
  }
#define EMULATOR_CONSTANT(name) EMULATOR_EXPORT void* emulator_constant_##name() { return (void*)&name; }

template <class T> T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return emulator::shuffle(mask, value, lane & (width - 1), width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  return emulator::shuffle(mask, value, emulator::lane() % width - int(distance), width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  return emulator::shuffle(mask, value, emulator::lane() % width + int(distance), width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32) {
  return emulator::shuffle(mask, value, (emulator::lane() % width) ^ flipped, width);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  unsigned present, ballot = 0;
  const unsigned long long* votes = emulator::meet_warp(mask, vote != 0, &present);
  for (int lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane] & 1) << lane;
  return ballot & present;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline unsigned __activemask() { return __ballot_sync(0, 1); }  // a mask of 0 means whoever comes
inline void __syncwarp(unsigned mask = ~0u) { __ballot_sync(mask, 0); }

#define EMULATOR_ATOMIC(name, result)                                                      \
  template <class T, class Given> T name(T* address, Given given) {                        \
    return emulator::atomically(address, [value = T(given)](T old) { return T(result); }); \
  }
EMULATOR_ATOMIC(atomicAdd, old + value)
EMULATOR_ATOMIC(atomicAdd_block, old + value)
EMULATOR_ATOMIC(atomicSub, old - value)
EMULATOR_ATOMIC(atomicExch, value)
EMULATOR_ATOMIC(atomicMin, old < value ? old : value)
EMULATOR_ATOMIC(atomicMax, old > value ? old : value)
EMULATOR_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
EMULATOR_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
EMULATOR_ATOMIC(atomicXor, old ^ value)
EMULATOR_ATOMIC(atomicAnd, old & value)
EMULATOR_ATOMIC(atomicOr, old | value)
template <class T, class A, class B> T atomicCAS(T* address, A expected, B value) {
  return emulator::atomically(address, [=](T old) { return old == T(expected) ? T(value) : old; });
}

// async_copy.cuh, with each copy put off until it is waited for.
template <int BYTES> void copy_async(void* to_shared, const void* from_global, bool valid = true) {
  emulator::start_copy(to_shared, from_global, BYTES, valid);
}
inline void commit_copies() { emulator::commit_copies(); }
template <int PENDING> void wait_for_copies() { emulator::wait_for_copies(PENDING); }

// mailbox.cuh. The blocks' dynamic shared memories lie one after another.
#define __cluster_dims__(...)
using emulator::cluster_barrier;
template <class Memory> Memory& block_memory() {
  return *reinterpret_cast<Memory*>(emulator_shared + EMULATOR_GAP + blockIdx.x * emulator::shared_pitch());
}
template <int BLOCKS, int COUNT> struct Mailbox {
  float4 trays[2][BLOCKS][COUNT];
  unsigned long long arrived[2];
  void open() { cluster_barrier(); }
  void send(int round, int to_block, int slot, float4 value) {
    char* theirs = reinterpret_cast<char*>(this) + (to_block - int(blockIdx.x)) * emulator::shared_pitch();
    reinterpret_cast<Mailbox*>(theirs)->trays[round & 1][blockIdx.x][slot] = value;
  }
  const float4* receive(int round) { return cluster_barrier(), trays[round & 1][0]; }
};

// bulk_copy.cuh likewise. Its copies must be waited for in the order of their start.
struct BulkCopy {
  int group;
  void start(void* to_shared, const void* from_global, int bytes) {
    emulator::start_copy(to_shared, from_global, bytes, true);
    group = emulator::commit_copies();
  }
  void wait() { emulator::wait_for_group(group); }
};

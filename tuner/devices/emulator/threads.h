// A block's threads as fibers: each runs until it must wait, and then the next takes its turn.
// Blocks run one at a time, except those of a cluster.

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <vector>

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int MAX_THREADS = 2048;  // at once
constexpr size_t STACK_BYTES = 640 << 10;  // CUDA gives a thread at most 512 KB
enum Result { FINISHED, CRASH, WRONG };
enum State { READY, AT_BARRIER, AT_CLUSTER, AT_WARP, DONE };

struct Copy { void* to; const void* from; int bytes; int group; void* code; };

struct Thread {
  jmp_buf context;
  uint3 index;
  State state;
  int site;            // of the barrier where it waits
  void* code;          // likewise, as an address
  unsigned mask;       // the lanes that it waits for
  unsigned long long value;
  unsigned met_warp;   // when it last met its warp
  unsigned met_block;  // and its block
  bool wrote_output;   // since the last barrier
  int groups;          // of asynchronous copies
  std::vector<Copy> copies;
};

static Thread threads[MAX_THREADS];
static int thread_count, block_threads, current;
static char* stacks;
static jmp_buf scheduler;
static void (*kernel)(const long*);
static const long* arguments;
static int argument_count;
static unsigned long long warp_values[MAX_THREADS];
static unsigned warp_present[MAX_THREADS];

// Time ticks whenever threads meet. What happened before `block_started` belongs to another block.
static unsigned now, block_started, last_barrier;  // the last barrier is the whole cluster's

static Result result;
static char message[2000];
static char* code_base;

// Stops the launch. The message holds offsets into the code, like <0x1a2b>, for Python to make lines of.
[[noreturn]] static void stop(Result why, const char* format, ...) {
  va_list values;
  va_start(values, format);
  int length = snprintf(message, sizeof message, "Thread (%u, %u, %u) of block (%u, %u, %u) ", threadIdx.x,
                        threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z);
  vsnprintf(message + length, sizeof message - length, format, values);
  result = why;
  _longjmp(scheduler, 1);
}

static unsigned offset_of(void* return_address) { return static_cast<char*>(return_address) - code_base - 1; }

static void settle_write();

static void pause_as(State state) {
  settle_write();
  threads[current].state = state;
  if (!_setjmp(threads[current].context)) _longjmp(scheduler, 1);
}

static void fiber() {
  while (true) {
    pause_as(DONE);
    kernel(arguments);
  }
}

// ucontext starts a fiber; _longjmp switches between them, since it makes no system call.
static void start_fiber(int id) {
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {stacks + id * STACK_BYTES, 0, STACK_BYTES};
  makecontext(&start, fiber, 0);
  current = id;
  if (!_setjmp(scheduler)) setcontext(&start);
}

static void __attribute__((noinline)) resume(int id) {
  current = id;
  threadIdx = threads[id].index;
  if (thread_count > block_threads) blockIdx.x = id / block_threads;
  if (!_setjmp(scheduler)) _longjmp(threads[id].context, 1);
}

int barrier(int site, bool vote) {
  Thread& thread = threads[current];
  thread.site = site, thread.value = vote, thread.code = __builtin_return_address(0);
  pause_as(AT_BARRIER);
  return thread.value;
}

void cluster_barrier() { pause_as(AT_CLUSTER); }

int lane() { return current % 32; }

const unsigned long long* meet_warp(unsigned mask, unsigned long long value, unsigned* present) {
  Thread& thread = threads[current];
  thread.code = __builtin_return_address(0);
  if (mask && !(mask >> lane() & 1))
    stop(WRONG, "calls a warp function at <%#x> with the mask %#x, which leaves it out.", offset_of(thread.code),
         mask);
  thread.mask = mask, thread.value = value;
  pause_as(AT_WARP);
  *present = warp_present[current];
  return warp_values + current / 32 * 32;
}

// Lets lanes go on once all that their mask names have come or left. Returns whether any did.
static bool release_warp(int first) {
  const int lanes = thread_count - first < 32 ? thread_count - first : 32;
  Thread* warp = threads + first;
  for (int leader = 0; leader < lanes; ++leader) {
    if (warp[leader].state != AT_WARP) continue;
    unsigned present = 0, alive = 0;
    for (int i = 0; i < lanes; ++i) {
      present |= unsigned(warp[i].state == AT_WARP && warp[i].mask == warp[leader].mask) << i;
      alive |= unsigned(warp[i].state != DONE) << i;
    }
    if (warp[leader].mask & alive & ~present) continue;
    ++now;
    for (int i = 0; i < lanes; ++i)
      if (present >> i & 1) {
        warp_values[first + i] = warp[i].value, warp_present[first + i] = present;
        warp[i].met_warp = now, warp[i].state = READY;
      }
    return true;
  }
  return false;
}

// With every thread stopped, opens a block's barrier. Returns false if none of them waits at one.
static bool release_barrier(Thread* block) {
  Thread* const end = block + block_threads;
  const Thread* first = block;
  while (first < end && (first->state == DONE || first->state == AT_CLUSTER)) ++first;
  if (first == end) return false;
  int votes = 0;
  for (Thread* thread = block; thread < end; ++thread) {
    threadIdx = thread->index;
    if (thread->state == AT_WARP)
      stop(WRONG, "waits at <%#x> for lanes of its warp that never come.", offset_of(thread->code));
    if (thread->state == AT_BARRIER && thread->site != first->site)
      stop(WRONG, "waits at the barrier at <%#x>, while others wait at <%#x>. That is a divergent barrier: "
           "every thread must reach the same __syncthreads().", offset_of(thread->code), offset_of(first->code));
    // Leaving early is fine. Going round the barrier and on to write results is not.
    if (thread->state == DONE && thread->wrote_output)
      stop(WRONG, "goes past the barrier at <%#x> where others wait. That is a divergent barrier: "
           "move __syncthreads() out of the condition.", offset_of(first->code));
    votes += thread->state == AT_BARRIER && thread->value;
  }
  ++now;
  for (Thread* thread = block; thread < end; ++thread)
    if (thread->state == AT_BARRIER)
      thread->state = READY, thread->wrote_output = false, thread->value = votes, thread->met_block = now;
  return true;
}

// Opens the blocks' barriers or, if nobody waits at those, the cluster's. Returns false if all have finished.
static bool release_barriers() {
  bool released = false;
  for (int first = 0; first < thread_count; first += block_threads) released |= release_barrier(threads + first);
  if (released) return true;
  for (Thread* thread = threads; thread < threads + thread_count; ++thread)
    if (thread->state == AT_CLUSTER) thread->state = READY, released = true;
  last_barrier = ++now;
  return released;
}

static void run_block() {
  block_started = last_barrier = ++now;
  for (Thread* thread = threads; thread < threads + thread_count; ++thread)
    thread->state = READY, thread->wrote_output = false, thread->groups = 0, thread->copies.clear();
  do {
    for (int first = 0; first < thread_count; first += 32) do {
      for (int id = first; id < first + 32 && id < thread_count; ++id) {
        if (threads[id].state == READY) resume(id);
        if (result) return;
      }
    } while (release_warp(first));
    if (_setjmp(scheduler)) return;
  } while (release_barriers());
}

}  // namespace emulator

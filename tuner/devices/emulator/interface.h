// What a kernel and the emulator's runtime know of each other.

#define EMULATOR_EXPORT extern "C" __attribute__((visibility("default")))

struct uint3 { unsigned x, y, z; };
extern uint3 threadIdx, blockIdx, blockDim, gridDim;

// Shared and constant arrays lie this far apart, so that an overrun lands on nothing.
constexpr int EMULATOR_GAP = 65536;
extern char emulator_shared[];  // dynamic shared memory, after a gap

namespace emulator {

// Waits for the block, and returns how many threads brought a true `vote`. `site` tells barriers apart.
int barrier(int site, bool vote = false);
// Waits for every block of the cluster.
void cluster_barrier();
// Waits for the lanes in `mask`. Returns the value that each lane brought, and sets who took part.
const unsigned long long* meet_warp(unsigned mask, unsigned long long value, unsigned* present);
int lane();
int shared_pitch();  // from one block's dynamic shared memory to the next one's, in a cluster
void fence();
void atomic_update(void* address, int bytes, void (*update)(void* address, void* context), void* context);
void start_copy(void* to, const void* from, int bytes, bool valid);
int commit_copies();  // returns the group's number
void wait_for_group(int last);
void wait_for_copies(int pending);
void* copy_bytes(void* to, const void* from, unsigned long bytes);
void* set_bytes(void* to, int value, unsigned long bytes);
long long ticks();
void fail(const char* what);

}  // namespace emulator

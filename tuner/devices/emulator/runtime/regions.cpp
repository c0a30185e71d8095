// The arrays that a kernel may touch, and what is said of an access that misses them.
#include <stdlib.h>

#include "counting.h"

namespace {

constexpr u64 NEARBY = 1 << 26;
std::map<u64, Region> regions;  // by address
vector<u64> touched;            // by this launch
Region* recent[8];
u32 oldest;

u64 item_bytes_of(const Region& region, const Instruction& i) {
  const u64 bytes = region.item_bytes ?: launch.item_bytes ?: i.type.bytes() ?: 4;
  return region.bytes % bytes ? 1 : bytes;
}

vector<Region>* shared_regions(Warp& warp, u64 address) {
  const u64 rank = (address - SHARED_WINDOW) >> 24;
  return rank < warp.block->cluster->blocks.size() ? &warp.block->cluster->blocks[rank].shared : nullptr;
}

void report_stray(Warp& warp, int lane, const Instruction& i, u64 address, Kind kind) {
  static const char* const SPACES[] = {"global", "shared", "global", "constant", "parameter", "freed"};
  const Region* nearest = nullptr;
  u64 least = NEARBY;
  if ((address - SHARED_WINDOW) >> 31 == 1) address -= 1ull << 32;  // a negative index
  const auto consider = [&](const Region& region) {
    // Overruns are likelier than negative indices.
    const u64 distance = address < region.address ? 4 * (region.address - address) : address - region.address - region.bytes;
    if (region.holds(address, 1)) address = region.address + region.bytes, nearest = &region, least = 0;
    else if (distance < least && region.address - address + NEARBY < 1ull << 40) nearest = &region, least = distance;
  };
  for (const auto& entry : regions) consider(entry.second);
  for (const Region& region : *(shared_regions(warp, address) ?: &warp.block->shared)) consider(region);
  consider(launch.parameter_region);
  const string what = format("%s out of bounds at %s", kind < WRITE ? "reads" : "writes", place_of(i).c_str());
  if (!nearest) return fail_or_go_on(warp, lane, EMU_CRASH, what + (address < 1 << 20 ? ", through a null pointer." : ", far from every array."));
  const i64 offset = address - nearest->address, size = item_bytes_of(*nearest, i);
  fail_or_go_on(warp, lane, EMU_CRASH,
       format("%s: element %ld of %s, which has %ld in %s memory.", what.c_str(), (offset < 0 ? offset - size + 1 : offset) / size,
              nearest->name.c_str(), nearest->bytes / size, SPACES[nearest->space]));
}

// Calls `visit` for each run of neighbouring cells that were used alike.
void report_uses(const Region& region, UseVisitor visit) {
  if (region.space == Region::CONSTANT) return visit(region.name.c_str(), region.storage, region.bytes, EMU_READS);
  u64 start = 0, end = 0;
  EmuUse use = EMU_READS;
  for (size_t index = 0; index < region.shadow.size(); ++index) {
    const Page& page = region.shadow[index];
    for (size_t number = 0; number < page.cells.size(); ++number) {
      const Cell& cell = page.cells[number];
      bool is_read = false, is_updated = false;
      for (const Access other : cell.others) is_read |= other.epoch != 0, is_updated |= other.kind == ATOMIC;
      if (!cell.write.epoch && !is_read) continue;
      const EmuUse now = cell.write.kind == STRONG_WRITE ? EMU_SIGNALS : cell.write.epoch ? EMU_WRITES : is_updated ? EMU_UPDATES : EMU_READS;
      const u64 offset = index * PAGE_BYTES + (number << page.shift);
      if (offset != end || now != use) {
        if (start < end) visit(region.name.c_str(), region.storage + start, end - start, use);
        start = offset, use = now;
      }
      end = offset + (1 << page.shift);
    }
  }
  if (start < end) visit(region.name.c_str(), region.storage + start, end - start, use);
}

}  // namespace

string Region::element(u64 at, const Instruction& i) const { return format("%s[%lu]", name.c_str(), (at - address) / item_bytes_of(*this, i)); }

Region* add_region(Region::Space space, const string& name, u64 address, void* storage, u64 bytes, u32 item_bytes) {
  return &(regions[address] = {space, name, address, bytes, static_cast<char*>(storage), item_bytes, {}});
}

Region* allocate_region(Region::Space space, const string& name, u64 bytes, u32 item_bytes, u64 alignment) {
  static u64 next = HEAP_WINDOW;
  void* storage = aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
  if (!storage) return nullptr;
  memset(storage, 0, bytes);
  next += 4 * NEARBY;
  Region* region = add_region(space, name, next, storage, bytes, item_bytes);
  next += bytes / NEARBY * NEARBY;
  return region;
}

void remove_region(u64 address) {
  const auto found = regions.find(address);
  if (found == regions.end()) return;
  if (address >= HEAP_WINDOW) free(found->second.storage);
  regions.erase(found), memset(recent, 0, sizeof recent);
}

Region* global_region(u64 address) {
  for (Region* region : recent)
    if (region && region->holds(address, 1)) return region;
  auto after = regions.upper_bound(address);
  if (after == regions.begin() || !(--after)->second.holds(address, 1)) return nullptr;
  return recent[oldest++ % 8] = &after->second;
}

Region* region_at(Warp& warp, u64 address) {
  if (vector<Region>* shared = shared_regions(warp, address)) {
    for (Region& region : *shared)
      if (region.holds(address, 1)) return &region;
    return nullptr;
  }
  return launch.parameter_region.holds(address, 1) ? &launch.parameter_region : global_region(address);
}

void visit_uses(UseVisitor visit) {
  for (const u64 address : touched)
    if (const auto found = regions.find(address); found != regions.end()) report_uses(found->second, visit);
  for (const Use& use : launch.helpers_uses) visit(use.name, use.storage, use.bytes, use.kind);
}

void forget_accesses() {
  for (const u64 address : touched)
    if (const auto found = regions.find(address); found != regions.end()) Shadow().swap(found->second.shadow), found->second.is_touched = false;
  touched.clear();
}

Region& locate(Warp& warp, int lane, const Instruction& i, u64 address, u64 bytes, u32 alignment, Kind kind) {
  Region* region = region_at(warp, address);
  if (!region || !region->holds(address, bytes)) {
    if (!launch.passed_fault.result) report_stray(warp, lane, i, address, kind);
    static Region nowhere;  // it reads as zeros, and forgets what is written
    static vector<char> zeros;
    zeros.assign(bytes, 0);
    return nowhere = {Region::PARAMETER, "nowhere", address, bytes, zeros.data(), 1, {}};
  }
  const auto stop = [&](int result, const char* pattern) {
    fail(warp, lane, result, format(pattern, region->element(address, i).c_str(), place_of(i).c_str()));
  };
  if (region->space == Region::FREED) stop(EMU_CRASH, "uses %s at %s, after it was freed.");
  if (address & (alignment - 1))
    fail(warp, lane, EMU_CRASH,
         format("makes a misaligned access at %s: it must start at a multiple of %u bytes, and %s is %lu past one.",
                place_of(i).c_str(), alignment, region->element(address, i).c_str(), address % alignment));
  if (kind >= WRITE && region->space == Region::READ_ONLY) stop(EMU_WRONG, "overwrites %s at %s. Inputs and weights must come back unchanged.");
  if (kind >= WRITE && region->space > Region::READ_ONLY) stop(EMU_CRASH, "writes %s at %s, which a kernel may only read.");
  if (region->space == Region::SHARED && !warp.block->cluster->blocks[(address - SHARED_WINDOW) >> 24].alive_warps)
    stop(EMU_CRASH, "uses %s at %s, in a block that has exited. End the kernel with a barrier for the cluster.");
  if ((region->space == Region::GLOBAL || region->space == Region::CONSTANT) && !region->is_touched && !launch.is_counted)
    touched.push_back(region->address), region->is_touched = true;
  return *region;
}

char* local_storage(Warp& warp, int lane, const Instruction& i, u64 address, u64 bytes, Kind kind) {
  vector<char>& stack = warp.threads[lane].stack;
  const u64 offset = address - LOCAL_WINDOW;
  if (offset >= stack.size() || offset + bytes > stack.size())
    fail(warp, lane, EMU_CRASH, format("%s out of bounds at %s: outside its local arrays.", kind < WRITE ? "reads" : "writes", place_of(i).c_str()));
  return &stack[offset];
}

char* touch(Warp& warp, int lane, const Instruction& i, u64 address, u64 bytes, u32 alignment, Kind kind, u32 epoch) {
  if (is_local(address)) return local_storage(warp, lane, i, address, bytes, kind);
  Region& region = locate(warp, lane, i, address, bytes, alignment, kind);
  if (launch.is_counted) count_touch(i, address, bytes);
  if (region.space <= Region::SHARED) record(warp, lane, i, region, address, bytes, kind, epoch);
  return region.storage + (address - region.address);
}

// Counts instructions and memory transactions by source line, and follows each warp's chain of dependent results.
#include "counting.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>

namespace {

struct Facts { const char* name; float latency; };  // in cycles, from published microbenchmarks
constexpr Facts FACTS[CLASSES] = {
    {"folded", 0}, {"float", 4}, {"double", 8}, {"integer", 5}, {"wide_integer", 9}, {"division", 90}, {"wide_division", 160},
    {"float_division", 50}, {"special", 20}, {"shuffle", 25}, {"matrix", 30}, {"branch", 10}, {"barrier", 20},
    {"constant_operand", 0}, {"constant_load", 30}, {"local", 33}, {"shared_load", 29}, {"shared_store", 0}, {"shared_atomic", 60},
    {"global_load", 33}, {"global_store", 0}, {"global_atomic", 33}, {"async_copy", 33}, {"bulk_copy", 0}};
constexpr float MISS_CYCLES = 400;  // only to choose the longer of two chains
constexpr u64 MOST_CLUSTERS = 32, ENOUGH_INSTRUCTIONS = 1500000;  // no further cluster starts after so many
constexpr u64 FEWEST_ALIKE = 4, ENOUGH_ALIKE = 300000;  // nor after these, if all have run as many, within 1%
constexpr u64 MOST_INSTRUCTIONS = 200000000, SECTOR = 32, LINE = 128, BANKS = 32;

struct Piece { u64 address, bytes; };

struct Request { vector<Piece> lanes; u64 cost; };  // the cost is in wavefronts, sectors and colliding atomics

struct Tally {
  u64 instructions, lanes, divergent, wavefronts, ideal_wavefronts, sectors, ideal_sectors, lines, l2_sectors, collisions, products;
  std::map<std::pair<string, bool>, Request> costliest;  // by the array's name, and whether it is shared
};

// A time on a multiprocessor that runs nothing else: cycles, and waits for what L1 lacks.
struct Moment {
  float cycles = 0, misses = 0;
  void wait_for(Moment other) {
    if (other.cycles + MISS_CYCLES * other.misses > cycles + MISS_CYCLES * misses) *this = other;
  }
};

// The assembler may move an instruction up as far as the last branch or barrier, which is `earliest`.
struct Timeline {
  vector<Moment> ready, copy_groups;
  Moment now, earliest, stored, copied;
  u32 barriers = 0;
  bool is_at_barrier = false;
};

struct Footprint { u64 bytes, read, written; };  // the array's size, and distinct sectors

struct Counter {
  std::map<std::tuple<u32, u32, Class>, Tally> tallies;  // by file and line
  vector<std::pair<Class, Tally*>> tally_of;             // for each site
  std::unordered_map<const Warp*, Timeline> timelines;
  std::map<const Block*, vector<Moment>> barriers;
  std::unordered_map<u64, u8> seen;  // of each line, the sectors read and, above them, those written
  std::map<std::pair<string, u64>, Footprint> footprints;  // by name and address
  u64 executed = 0;
  const Warp* warp = nullptr;
  Timeline* timeline = nullptr;
  const Instruction* running = nullptr;
  vector<Piece> shared, global;  // what the running instruction touches
  vector<Piece> sources;         // of each lane's asynchronous copy
} counter;

// Each bank gives one word a cycle, to any number of lanes.
u32 wavefronts_of(const Piece* first, const Piece* last) {
  u64 words[BANKS][BANKS];
  u8 depth[BANKS] = {}, most = 0;
  for (; first != last; ++first)
    for (u64 word = first->address / 4; word * 4 < first->address + first->bytes; ++word) {
      u64* const known = words[word % BANKS];
      u8& count = depth[word % BANKS];
      if (count < BANKS && std::find(known, known + count, word) == known + count) known[count++] = word, most = std::max(most, count);
    }
  return most;
}

bool lanes_pair_up(const vector<Piece>& pieces, u32 distance) {
  for (u32 lane = 0; lane < 32; ++lane)
    if (pieces[lane].bytes && pieces[lane ^ distance].bytes && pieces[lane].address != pieces[lane ^ distance].address) return false;
  return true;
}

// An asynchronous copy also reads through the banks, and there lanes take turns even at one word.
u32 source_wavefronts(size_t first, size_t last) {
  u8 depth[BANKS] = {}, most = 0;
  for (size_t lane = first; lane < std::min(last, counter.sources.size()); ++lane)
    if (const Piece& piece = counter.sources[lane]; piece.bytes) most = std::max(most, ++depth[piece.address / 4 % BANKS]);
  return most;
}

// Wide accesses go by half or quarter warps. Twice as many lanes go at once if they read in pairs.
void count_banks(Tally& tally, const vector<Piece>& pieces, u64 bytes, bool may_pair) {
  size_t together = std::max<u64>(LINE / std::max<u64>(bytes, 4), 1);
  if (may_pair && together < 32 && (lanes_pair_up(pieces, 1) || lanes_pair_up(pieces, 2))) together *= 2;
  for (size_t start = 0; start < pieces.size(); start += together) {
    const u32 wavefronts = wavefronts_of(&pieces[start], pieces.data() + std::min(start + together, pieces.size()));
    const u32 reading = source_wavefronts(start, start + together);  // no padding of shared memory would mend these
    tally.wavefronts += std::max(wavefronts, reading), tally.ideal_wavefronts += std::max<u32>(wavefronts > 0, reading);
  }
}

// A `cp.async.cg` is split wherever its source or its destination begins a new line. One pass through the banks moves
// sectors that are filled alike, and that all rotate or all swap places alike. Returns the wavefronts and the sectors.
std::pair<u32, u32> copy_past_l1(const vector<Piece>& destinations) {
  std::map<std::pair<u64, u64>, std::array<u8, 16>> parts;  // for each pair of sectors, which half goes to which
  for (u32 lane = 0; lane < 32; ++lane)
    if (const u64 from = counter.sources[lane].address, to = destinations[lane].address; counter.sources[lane].bytes)
      parts[{from / LINE, to / LINE}][from / SECTOR % 4 * 4 + to / SECTOR % 4] |= 1 << (from / 16 % 2 * 2 + to / 16 % 2);
  u32 wavefronts = 0, sectors = 0;
  for (const auto& [lines, halves] : parts) {
    u8 rotations[16] = {}, swaps[16] = {}, filled = 0;
    for (u32 pair = 0; pair < 16; ++pair)
      if (const u32 from = pair / 4, to = pair % 4; halves[pair])
        rotations[halves[pair]] |= 1 << (to - from) % 4, swaps[halves[pair]] |= 1 << (to ^ from), filled |= 1 << to;
    for (u32 kind = 0; kind < 16; ++kind) wavefronts += std::min(__builtin_popcount(rotations[kind]), __builtin_popcount(swaps[kind]));
    sectors += __builtin_popcount(filled);
  }
  return {wavefronts, sectors};
}

// Sorts and drops repeats. Returns the most pieces that had one address.
u64 keep_distinct(vector<Piece>& pieces) {
  const auto is_before = [](const Piece& a, const Piece& b) { return a.address < b.address; };
  if (!std::is_sorted(pieces.begin(), pieces.end(), is_before)) std::sort(pieces.begin(), pieces.end(), is_before);
  u64 kept = 0, repeats = 0, most = 0;
  for (const Piece piece : pieces) {
    if (!piece.bytes) continue;
    if (!kept || pieces[kept - 1].address != piece.address) pieces[kept++] = piece, repeats = 0;
    most = std::max(most, ++repeats);
  }
  return pieces.resize(kept), most;
}

// L1 is taken to keep all that the block has read. Writes go through to L2. Returns whether L1 lacked anything.
bool count_sectors(Tally& tally, const vector<Piece>& distinct, bool writes, bool is_cached) {
  u64 bytes = 0, last = -1, missed = 0;
  u8* seen = nullptr;
  for (const Piece& piece : distinct) {
    bytes += piece.bytes;
    for (u64 sector = piece.address / SECTOR; sector * SECTOR < piece.address + piece.bytes; last = sector++) {
      if (sector == last) continue;
      if (sector / 4 != last / 4) ++tally.lines, seen = &counter.seen[sector / 4];
      const u8 bit = 1 << (sector % 4 + 4 * writes);
      const Region* region = *seen & bit ? nullptr : global_region(piece.address);
      if (region) {
        Footprint& footprint = counter.footprints[{region->name, region->address}];
        footprint.bytes = region->bytes, ++(writes ? footprint.written : footprint.read);
      }
      ++tally.sectors, missed += region || !is_cached, *seen |= bit;
    }
  }
  tally.ideal_sectors += (bytes + SECTOR - 1) / SECTOR, tally.l2_sectors += missed;
  return missed;
}

// Lists each lane's access before the instruction can overwrite its address. Returns its class, by the memory it reaches.
Class gather(Warp& warp, const Instruction& i, const Site& site, Lanes lanes) {
  const Operand& operand = i.operands[site.address];
  const u64 first = address_in(warp, __builtin_ctz(lanes), operand, i.is_shared);
  if (is_local(first)) return LOCAL;
  const bool is_shared = first >> 56 == SHARED_WINDOW >> 56;
  vector<Piece>& pieces = is_shared ? counter.shared : counter.global;
  const u64 bytes = site.kind == ASYNC_COPY ? u32(warp[i.b][__builtin_ctz(lanes)]) : site.bytes;
  pieces.assign(32, {});
  FOR_LANES(lane, lanes) pieces[lane] = {address_in(warp, lane, operand, i.is_shared) & -bytes, bytes};
  if (site.kind == ASYNC_COPY) {
    counter.sources.assign(32, {});
    FOR_LANES(lane, lanes) counter.sources[lane] = {address_in(warp, lane, i.operands[1], false), bytes_to_read(warp, i, lane)};
  }
  if (is_shared) return site.kind >= GLOBAL_LOAD && site.kind <= GLOBAL_ATOMIC ? Class(site.kind - GLOBAL_LOAD + SHARED_LOAD) : site.kind;
  const Region* region = global_region(first);
  return !region || region->space == Region::CONSTANT ? CONSTANT_LOAD : site.kind;
}

bool count_memory(Tally& tally, const Instruction& i, const Site& site, Class kind) {
  vector<Piece>&shared = counter.shared, &global = counter.global;
  const auto widest = [](const vector<Piece>& pieces) {
    return std::max_element(pieces.begin(), pieces.end(), [](const Piece& a, const Piece& b) { return a.bytes < b.bytes; })->bytes;
  };
  if (kind == CONSTANT_LOAD) return keep_distinct(global), tally.wavefronts += global.size(), ++tally.ideal_wavefronts, false;
  const auto [split_wavefronts, split_sectors] = site.bypasses_l1 ? copy_past_l1(shared) : std::pair(0u, 0u);
  const u64 least_wavefronts = tally.wavefronts + split_wavefronts, least_sectors = tally.sectors + split_sectors;
  if (kind == BULK_COPY) {
    const u64 wavefronts = shared.empty() ? 0 : (shared.size() * shared[0].bytes + LINE - 1) / LINE;
    tally.wavefronts += wavefronts, tally.ideal_wavefronts += wavefronts;
  } else {
    const vector<Piece>& banked = shared.empty() ? global : shared;
    count_banks(tally, banked, widest(banked), site.address >= 0 && (kind == SHARED_LOAD || kind == GLOBAL_LOAD));
  }
  tally.wavefronts = std::max(tally.wavefronts, least_wavefronts);
  if (kind == SHARED_ATOMIC) tally.collisions += keep_distinct(shared) - 1;
  if (global.empty()) return false;
  const u64 repeats = keep_distinct(global);
  if (kind == GLOBAL_ATOMIC) tally.collisions += repeats - 1;
  const bool writes = kind == GLOBAL_STORE || kind == GLOBAL_ATOMIC || kind == SHARED_STORE || (kind == BULK_COPY && !i.statement->has("mbarrier"));
  const bool missed = count_sectors(tally, global, writes, !writes && kind != BULK_COPY);
  tally.sectors = std::max(tally.sectors, least_sectors);
  return missed;
}

Timeline& timeline_of(const Warp& warp) {
  if (counter.warp != &warp) counter.warp = &warp, counter.timeline = &counter.timelines[&warp];
  Timeline& line = *counter.timeline;
  if (line.ready.empty()) line.ready.resize(launch.program->slots);
  if (line.is_at_barrier) line.now.wait_for(counter.barriers[warp.block][line.barriers++]), line.earliest = line.now, line.is_at_barrier = false;
  return line;
}

void advance(Warp& warp, const Instruction& i, const Site& site, Class kind, u64 wavefronts, bool missed) {
  Timeline& line = timeline_of(warp);
  Moment at = line.earliest;
  at.wait_for(line.ready[i.guard]);
  for (size_t index = site.has_result; index < i.operands.size(); ++index)
    for (const u32 slot : i.operands[index].slots) at.wait_for(line.ready[slot]);
  if (kind == GLOBAL_LOAD && !site.is_read_only) at.wait_for(line.stored);  // it might read what was stored
  if (site.step == Site::COMMITS_COPIES) line.copy_groups.push_back(line.copied);
  if (site.step == Site::WAITS_FOR_COPIES) {
    const size_t pending = u32(warp[i.d][__builtin_ctz(warp.active)]);
    if (i.operands.empty()) at.wait_for(line.copied);
    else if (line.copy_groups.size() > pending) at.wait_for(line.copy_groups.rbegin()[pending]);
  }
  if (kind != FOLDED) line.now.wait_for(at), line.now.cycles += std::max<u64>(1, wavefronts);
  const Moment done{at.cycles + FACTS[kind].latency, at.misses + missed};
  if (kind == GLOBAL_STORE) line.stored = at;
  if (kind == ASYNC_COPY) line.copied.wait_for(done);
  if (site.has_result)
    for (const u32 slot : i.operands[0].slots) line.ready[slot] = slot > FRAME ? done : Moment{};
  if ((kind == BRANCH && !site.is_short_skip) || kind == BARRIER) line.now.cycles += FACTS[kind].latency, line.earliest = line.now;
  if (site.step == Site::SYNCS_BLOCK) {
    vector<Moment>& barriers = counter.barriers[warp.block];
    if (barriers.size() <= line.barriers) barriers.emplace_back();
    barriers[line.barriers].wait_for(line.now), line.is_at_barrier = true;
  }
}

// Host code's allocations have only a call stack for a name. One is called after the parameter that points into it, as in #1.
// If several do, the nearest below the address counts. The name is empty if none does.
string name_of_array(const Region& region, u64 address) {
  if (region.name.rfind("<<", 0) != 0) return region.name;
  const Function& kernel = *launch.kernel;
  string name;
  u64 nearest = -1, pointer;
  for (u32 index = 0; index < kernel.sizes.size(); ++index)
    for (u32 at = 0; at + sizeof pointer <= kernel.sizes[index]; at += sizeof pointer) {
      memcpy(&pointer, launch.parameter_region.storage + kernel.offsets[index] + at, sizeof pointer);
      if (!region.holds(pointer, 1) || address - pointer > nearest) continue;
      name = address - pointer == nearest ? name + " or " : "", nearest = address - pointer;
      name += kernel.sizes[index] > sizeof pointer ? format("the pointer at byte %u of #%u", at, index) : format("#%u", index);
    }
  return name;
}

void keep_if_costliest(Tally& tally, Warp& warp, const vector<Piece>& lanes, u64 cost) {
  const auto first = std::find_if(lanes.begin(), lanes.end(), [](const Piece& piece) { return piece.bytes; });
  const Region* region = lanes.size() == 32 && first != lanes.end() ? region_at(warp, first->address) : nullptr;
  if (!region) return;
  Request& kept = tally.costliest[{name_of_array(*region, first->address), region->space == Region::SHARED}];
  if (kept.lanes.empty() || cost > kept.cost) kept = {lanes, cost};
}

// The bytes of one lane, and each lane's offset from the start of the first line. A lane with no access has -1.
string lanes_as_json(const vector<Piece>& pieces) {
  u64 first = -1, bytes = 0;
  for (const Piece& piece : pieces)
    if (piece.bytes) first = std::min(first, piece.address / LINE * LINE), bytes = piece.bytes;
  string offsets;
  for (const Piece& piece : pieces) offsets += format(",%ld", piece.bytes ? long(piece.address - first) : -1L);
  return format("%lu,[", bytes) + offsets.erase(0, 1) + "]";
}

string count_cluster(u64 cluster) {
  counter = {}, counter.tally_of.assign(launch.program->code.size(), {CLASSES, nullptr});
  launch.counted_cluster = cluster, run_grid();
  Moment end;
  for (const auto& entry : counter.timelines) end.wait_for(entry.second.now);
  const long code = std::count_if(counter.tally_of.begin(), counter.tally_of.end(), [](auto& site) { return site.second && site.first != FOLDED; });
  string rows, arrays;
  for (const auto& [key, t] : counter.tallies) {
    string requests;
    for (const auto& [array, request] : t.costliest)
      requests += format(",[%lu,\"%s\",\"%s\",", request.cost, array.first.c_str(), array.second ? "shared" : "global") + lanes_as_json(request.lanes) + "]";
    rows += format(",[%u,%u,\"%s\",%lu,%lu,%lu,%lu,%lu,%lu,%lu,%lu,%lu,%lu,%lu,[", std::get<0>(key), std::get<1>(key), FACTS[std::get<2>(key)].name,
                   t.instructions, t.lanes, t.divergent, t.wavefronts, t.ideal_wavefronts, t.sectors, t.ideal_sectors, t.lines, t.l2_sectors, t.collisions, t.products) +
            requests.erase(0, 1) + "]]";
  }
  for (const auto& [key, f] : counter.footprints) arrays += format(",[\"%s\",%lu,%lu,%lu,%lu]", key.first.c_str(), key.second, f.bytes, f.read, f.written);
  return format("{\"cycles\":%ld,\"misses\":%ld,\"code\":%ld,\"rows\":[", long(end.cycles), long(end.misses), code) + rows.erase(0, 1) + "],\"arrays\":[" + arrays.erase(0, 1) + "]}";
}

}  // namespace

void count_touch(const Instruction& i, u64 address, u64 bytes) {
  if (&i == counter.running) (address >> 56 == SHARED_WINDOW >> 56 ? counter.shared : counter.global).push_back({address, bytes});
}

void run_counted(Warp& warp, const Instruction& i, Lanes lanes) {
  const Site& site = (*launch.program->sites)[i.site];
  const Lanes active = warp.active;
  if (++counter.executed > MOST_INSTRUCTIONS)
    fail(warp, __builtin_ctz(active), EMU_NOT_CHECKED, "is still at " + place_of(i) + " after its block has run 200 million instructions. Is that an endless loop?");
  counter.shared.clear(), counter.global.clear(), counter.sources.clear(), counter.running = site.kind >= SHARED_LOAD ? &i : nullptr;
  const Class kind = lanes && site.address >= 0 ? gather(warp, i, site, lanes) : site.kind;
  auto& [known, tally] = counter.tally_of[i.site];
  if (known != kind) known = kind, tally = &counter.tallies[{i.statement->position.file, i.statement->position.line, kind}];
  ++tally->instructions, tally->lanes += __builtin_popcount(active);
  tally->divergent += kind == BRANCH && lanes && lanes != active;
  if (kind == MATRIX) tally->products += std::min(i.details[0], i.details[0] == 64 ? 16 : 32) * i.details[1] * i.details[2] * (i.types[1].bits > 16 ? 2 : 1);
  const bool is_access = kind >= CONSTANT_LOAD;
  if (!is_access) advance(warp, i, site, kind, 0, false);
  if (lanes) i.run(warp, i, lanes);
  if (!is_access) return;
  const u64 before = tally->wavefronts, others_before = tally->sectors + tally->collisions;
  static vector<Piece> by_lane;  // counting sorts the lanes' accesses
  by_lane = counter.shared.empty() ? counter.global : counter.shared;
  const bool missed = counter.shared.size() + counter.global.size() && count_memory(*tally, i, site, kind);
  const u64 cost = tally->wavefronts - before + tally->sectors + tally->collisions - others_before;
  if (site.address >= 0 && kind != CONSTANT_LOAD) keep_if_costliest(*tally, warp, by_lane, cost), keep_if_costliest(*tally, warp, counter.sources, cost);
  advance(warp, i, site, kind, kind == BULK_COPY ? 0 : tally->wavefronts - before, missed);
}

// Counts clusters spread over the grid, or else the first few. A step of the golden ratio spreads the sample.
// Having no factor in common with the grid, it meets each column in turn.
static string count_samples(bool is_spread) {
  const u64 clusters = cluster_count();
  u64 step = 0.6180339887498949 * clusters, executed = 0;
  while (std::gcd(step, clusters) != 1) ++step;
  string samples;
  bool has_last = false;
  for (u64 index = 0, least = -1, most = 0; index < std::min(clusters, MOST_CLUSTERS) && executed <= ENOUGH_INSTRUCTIONS; ++index) {
    if (index >= FEWEST_ALIKE && executed > ENOUGH_ALIKE && most <= 1.01 * least) break;
    const u64 cluster = is_spread ? (clusters / 3 + index * step) % clusters : index;
    samples += "," + count_cluster(cluster), executed += counter.executed, has_last |= cluster == clusters - 1;
    least = std::min(least, counter.executed), most = std::max(most, counter.executed);
  }
  if (is_spread && !has_last) count_cluster(clusters - 1);  // it is not typical, but has the largest indices
  return samples;
}

string count_grid() {
  if (!launch.program->sites) launch.program->sites = std::make_shared<vector<Site>>(classify(*launch.program));
  string samples;
  try {
    samples = count_samples(true);
  } catch (const Fault& fault) {
    if (fault.result != EMU_NOT_CHECKED || !launch.polled_global) throw;
    samples = count_samples(false);  // as in a chained scan, a block may wait only for earlier ones
  }
  counter = {};
  string files;
  for (const string& name : launch.module->ptx.files) files += ",\"" + (name.find_first_of("\"\\") == string::npos ? name : "") + "\"";
  return format("{\"blocks\":%lu,\"together\":%lu,\"threads\":%lu,\"shared_bytes\":%u,\"parameters\":%zu,\"samples\":[", volume(launch.grid), volume(launch.cluster),
                volume(launch.block), launch.shared_bytes + launch.program->static_shared_bytes, launch.kernel->sizes.size()) + samples.erase(0, 1) +
         "],\"files\":[" + files.erase(0, 1) + "]}";
}

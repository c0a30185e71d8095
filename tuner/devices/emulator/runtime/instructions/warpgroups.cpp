// wgmma, in which four warps multiply matrices that lie in shared memory.
// The product is made at once, but counts as in flight until it is waited for.
#include "matrices.h"

namespace {

constexpr int WARPS = 4;
Matrix left, right, sum;

struct Descriptor {
  u64 start, leading, stride, base;
  u32 swizzle;  // in bytes

  explicit Descriptor(u64 bits)
      : start((bits & 0x3fff) << 4), leading((bits >> 16 & 0x3fff) << 4), stride((bits >> 32 & 0x3fff) << 4),
        base((bits >> 49 & 7) << 7), swizzle(bits >> 62 ? 256 >> (bits >> 62) : 0) {}

  // Of the 16 bytes that start at this row of m or n, and this byte along k.
  u64 k_major(int row, int byte) const {
    return mixed(row / 8 * stride + (swizzle ? row % 8 * swizzle + byte : row % 8 * 16 + byte / 16 * leading));
  }
  // Likewise where m or n is contiguous.
  u64 transposed(int byte, int term) const {
    if (!swizzle) return mixed(byte / 16 * stride + term % 8 * 16 + term / 8 * leading);
    return mixed(byte % swizzle + byte / swizzle * leading + term % 8 * swizzle + term / 8 * stride);
  }
  u64 mixed(u64 offset) const { return (swizzled(start + offset - base, swizzle) + base) & 0x3ffff; }
};

// Fills a factor, from row `first` of m or n on.
void fetch(Matrix& matrix, Role role, Warp& warp, const Instruction& i, u32 slot, int first, bool is_transposed, u32 epoch) {
  const Descriptor descriptor(warp[slot][0]);
  const int size = matrix.type.bytes(), count = 16 / size, rows = role == LEFT ? matrix.rows : matrix.columns;
  for (int row = 0; row < rows; row += is_transposed ? count : 1)
    for (int term = 0; term < 32 / size; term += is_transposed ? 1 : count) {
      const u64 offset = is_transposed ? descriptor.transposed((first + row) * size, term) : descriptor.k_major(first + row, term * size);
      const char* piece = touch(warp, 0, i, in_block(SHARED_WINDOW + offset, warp.block->rank), 16, 16, READ, epoch);
      char bytes[20] = {};
      memcpy(bytes, piece, 16);
      for (int index = 0; index < count; ++index) {
        const int outer = row + index * is_transposed, inner = term + index * !is_transposed;
        u32 bits;
        memcpy(&bits, bytes + index * size, 4);
        (role == LEFT ? matrix.at(outer, inner) : matrix.at(inner, outer)) = value_of(matrix.type, bits);
      }
    }
}

// The operands are the sum, the two factors, whether to add to the sum, two signs, and whether to transpose.
void multiply(Warp* warps, const Instruction& i) {
  const int n = i.details[1], k = i.details[2];
  const bool left_in_registers = i.operands[1].slots.size() > 1, can_transpose = i.types[1].bits == 16;
  const auto number = [&](size_t operand) { return operand < i.operands.size() ? int(warps[0][i.operands[operand][0]][0]) : 1; };
  const u32 epoch = new_epoch(agent_of(*warps->block, PRODUCTS + warps->index / WARPS));
  left.shape(i.types[1], 16, k), right.shape(i.types[2], k, n);
  fetch(right, RIGHT, warps[0], i, i.b, 0, can_transpose && number(i.operands.size() - 1), epoch);
  if (number(4) * number(5) < 0)
    for (double& value : right.values) value = -value;
  for (Warp* warp = warps; warp < warps + WARPS; ++warp) {
    if (left_in_registers) gather(left, LEFT, *warp, i.operands[1]);
    else fetch(left, LEFT, *warp, i, i.a, 16 * (warp - warps), can_transpose && number(6), epoch);
    sum.shape(i.type, 16, n);
    if ((*warp)[i.c][0] & 1) gather(sum, SUM, *warp, i.operands[0]);
    else sum.values.assign(16 * n, 0);
    multiply_add(left, right, sum, i.type);
    scatter_sum(sum, i.type, *warp, i.operands[0], i.saturates);
    warp->products.latest = epoch, warp->products_in_flight.push_back({&i, epoch});
    warp->next_product = nullptr, warp->blocked = 0;
  }
}

void join_warpgroup(Warp& warp, const Instruction& i, Lanes lanes) {
  check_whole_warp(warp, i);
  const size_t first = warp.index / WARPS * WARPS;
  if (first + WARPS > warp.block->warps.size())
    fail(warp, 0, EMU_WRONG, "runs wgmma at " + place_of(i) + " in a warpgroup of fewer than four warps.");
  Warp* warps = &warp.block->warps[first];
  warp.next_product = &i, ++launch.progress;
  for (int index = 0; index < WARPS; ++index)
    if (warps[index].next_product != &i) return warp.suspend(lanes, i);
  multiply(warps, i);
}

void wait_for_products(Warp& warp, const Instruction& i, Lanes) {
  const u32 complete = warp.products.complete_but(warp[i.d][0]);
  warp.view.knows.add(agent_of(*warp.block, PRODUCTS + warp.index / WARPS), complete + 1);
  auto& flying = warp.products_in_flight;
  while (!flying.empty() && flying.front().second <= complete) flying.erase(flying.begin());
}

// Stands in for an instruction that reads an accumulator. `accumulator` is one of those that it reads.
void read_accumulator(Warp& warp, const Instruction& i, Lanes lanes) {
  for (const auto& [product, epoch] : warp.products_in_flight)
    for (const Term& term : product->statement->arguments[0].terms)
      if (term.index == i.accumulator)
        fail(warp, __builtin_ctz(lanes), EMU_WRONG, "reads a sum at " + place_of(i) + " that the wgmma at " + place_of(*product) +
             " may still be writing: wgmma.commit_group or wgmma.wait_group is missing.");
  i.wrapped(warp, i, lanes);
}

}  // namespace

void guard_accumulators(Program& program, const Function& function, u32 entry) {
  vector<char> is_accumulator(function.registers);
  for (const Statement& s : function.body)
    if (s.has("mma_async"))
      for (const Term& term : s.arguments[0].terms) is_accumulator[term.index] = true;
  for (size_t site = entry; site < program.code.size(); ++site) {
    Instruction& i = program.code[site];
    const vector<Argument>& arguments = i.statement->arguments;
    if (i.statement->name() == "mov") continue;  // the compiler's own copies, which ptxas removes
    for (size_t index = 1; index < arguments.size(); ++index)
      for (const Term& term : arguments[index].terms)
        if (term.kind == Term::REGISTER && is_accumulator[term.index] && !i.wrapped)
          i.accumulator = term.index, i.wrapped = i.run, i.run = read_accumulator;
  }
}

void decode_warpgroup(Instruction& i, const Statement& s, const string& name) {
  if (name != "wgmma" || s.has("sp") || s.has("b1")) return;
  const auto [m, n, k] = shape_of(s);
  i.details = {m, n, k}, i.types = types_of(s), i.saturates = s.has("satfinite"), i.run = when_converged;
  if (s.has("mma_async")) i.wrapped = join_warpgroup;
  else if (s.has("wait_group")) i.wrapped = wait_for_products;
  else if (s.has("commit_group")) i.wrapped = HANDLER { warp.products.committed.push_back(warp.products.latest); };
  else i.wrapped = HANDLER {};
}

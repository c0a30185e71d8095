// The tensor memory accelerator (TMA), which copies a box of a tensor to or from shared memory.
#include "../machine.h"

namespace {

struct BoxCopy {
  Warp& warp;
  int lane;
  const Instruction& i;
  EmuTensorMap map;
  int start[5] = {}, offsets[5] = {};

  BoxCopy(Warp& warp, int lane, const Instruction& i, const Operand& tensor) : warp(warp), lane(lane), i(i) {
    memcpy(&map, touch(warp, lane, i, address_in(warp, lane, tensor, false), sizeof map, 1, READ), sizeof map);
    if (map.mark != EMU_TENSOR_MAP) refuse("what it is given is no tensor map");
    if (is_local(address_in(warp, lane, tensor, false))) refuse("the tensor map is a local copy. Declare it const __grid_constant__");
    if (tensor.slots.size() != map.rank + 1u) refuse(format("the tensor map has %d axes", map.rank));
    if (i.mode != map.is_im2col) refuse("only one of the instruction and the tensor map is for im2col");
    for (int axis = 0; axis < map.rank; ++axis) start[axis] = warp[tensor[axis + 1]][lane];
    for (int axis = 1; i.mode && axis < map.rank - 1; ++axis) {
      offsets[axis] = u16(warp[i.operands[3][axis - 1]][lane]);
      if (start[axis] < map.lower[axis] || start[axis] >= end_of(axis)) refuse("its first pixel is outside the map's lower and upper corners");
    }
    if (start[0] * i64(map.strides[0]) % 16) refuse("its first coordinate is not at a multiple of 16 bytes");
  }

  [[noreturn]] void refuse(const string& why) const { fail(warp, lane, EMU_CRASH, "starts a tensor copy at " + place_of(i) + ", but " + why + "."); }
  int end_of(int axis) const { return map.is_im2col ? map.sizes[axis] + map.upper[axis] : start[axis] + map.box[axis]; }
  u32 row_bytes() const { return map.box[0] * map.strides[0]; }

  u32 rows() const {
    u32 count = 1;
    for (int axis = 1; axis < map.rank; ++axis) count *= (map.box[axis] + map.steps[axis] - 1) / map.steps[axis];
    return map.is_im2col ? map.box[1] : count;
  }

  // Calls `visit(shared, global, bytes)` for each 16 bytes of the box. Only `bytes` of them are within the tensor.
  template <class Visit> void for_pieces(u64 shared, Visit visit) const {
    if (shared % 128) refuse("its shared memory does not start at a multiple of 128 bytes");
    int at[5];
    memcpy(at, start, sizeof at);
    for (u32 row = 0, count = rows(); row < count; ++row, shared += map.swizzle ?: row_bytes()) {
      u64 global = map.address;
      bool is_inside = true;
      for (int axis = 1; axis < map.rank; ++axis)
        is_inside &= u32(at[axis] + offsets[axis]) < map.sizes[axis], global += (at[axis] + offsets[axis]) * map.strides[axis];
      for (u32 done = 0; done < row_bytes(); done += 16) {
        const i64 offset = start[0] * map.strides[0] + done, left = map.sizes[0] * map.strides[0] - offset;
        visit(swizzled(shared + done, map.swizzle), global + offset, !is_inside || offset < 0 || left < 0 ? 0 : left < 16 ? left : 16);
      }
      for (int axis = 1; axis < map.rank; ++axis) {
        if ((at[axis] += map.steps[axis]) < end_of(axis) || axis == map.rank - 1) break;
        at[axis] = map.is_im2col ? map.lower[axis] : start[axis];
      }
    }
  }
};

void load_box(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const BoxCopy copy(warp, lane, i, i.operands[1]);
    FOR_LANES(rank, i.option ? u16(warp[i.operands[3 + i.mode][0]][lane]) : 1) {
      const auto there = [&](const Operand& operand) {
        return i.option ? in_block(shared_address(warp, lane, operand), rank) : shared_address(warp, lane, operand);
      };
      Mbarrier& barrier = mbarrier_at(warp, lane, i, there(i.operands[2]));
      const u32 epoch = new_epoch(barrier.agent);
      copy.for_pieces(there(i.operands[0]), [&](u64 shared, u64 global, u32 bytes) {
        u32 words[4] = {};
        if (bytes) memcpy(words, touch(warp, lane, i, global, bytes, 16, READ, epoch), bytes);
        for (u32& word : words) word = copy.map.rounds_to_tf32 ? round_to({Type::TF32, 32}, as<float>(word)) : word;
        land(warp, lane, i, shared, reinterpret_cast<char*>(words), 16, epoch);
      });
      complete_bytes(warp, lane, barrier, copy.rows() * copy.row_bytes(), epoch);
    }
  }
}

void store_box(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const BoxCopy copy(warp, lane, i, i.operands[0]);
    for (const int coordinate : copy.start)
      if (coordinate < 0) copy.refuse("a store's coordinates may not be negative");
    Instruction typed = i;  // a reduction's type is the tensor's
    typed.type = type_named(copy.map.type), typed.scalar = atomic_operation(*i.statement, typed.type);
    const u32 epoch = start_bulk_store(warp);
    copy.for_pieces(shared_address(warp, lane, i.operands[1]), [&](u64 shared, u64 global, u32 bytes) {
      if (bytes) land(warp, lane, typed, global, touch(warp, lane, i, shared, bytes, 16, READ, epoch), bytes, epoch);
    });
  }
}

}  // namespace

void decode_tensor_copy(Instruction& i, const Statement& s, const string& name) {
  if (name != "cp" || !s.has("tensor") || s.has("prefetch") || s.has("im2col_no_offs")) return;
  if (s.opcode.find("tile::") != string::npos || s.opcode.find("im2col::") != string::npos) return;  // Blackwell's
  i.mode = s.has("im2col"), i.option = s.has("multicast");
  i.run = s.has("mbarrier") ? load_box : store_box;
}

// Branches, calls, and the functions that the driver provides: printf, assert, malloc and free.
#include <stdio.h>

#include "../machine.h"

namespace {

constexpr u64 MOST_STACK_BYTES = 512 << 10, MOST_CALLS = 4096;

void branch(Warp& warp, const Instruction& i, Lanes lanes) {
  if (warp.polled && i.target < warp.next) {  // a loop that polls lets the others run
    FOR_LANES(lane, lanes) warp.waits_at[lane] = warp.polled;
    warp.polled = nullptr, warp.yielded |= lanes;
    return warp.send(lanes, i.target);
  }
  if (lanes == warp.active) warp.next = i.target;
  else warp.send(lanes, i.target);
}

const vector<Term>& arguments_of(const Instruction& call) {
  static const vector<Term> none;
  const vector<Argument>& all = call.statement->arguments;
  return size_t(call.option + 1) < all.size() && all[call.option + 1].bracket ? all[call.option + 1].terms : none;
}

char* in_frame(Warp& warp, int lane, u64 offset) { return warp.threads[lane].stack.data() + (warp[FRAME][lane] - LOCAL_WINDOW + offset); }
char* result_of(Warp& warp, int lane, const Instruction& call) { return in_frame(warp, lane, call.operands[0].offset); }

void call(Warp& warp, const Instruction& i, Lanes lanes) {
  FOR_LANES(lane, lanes) {
    const auto found = launch.program->routines.find(warp[i.operands[i.option][0]][lane]);
    const vector<Term>& arguments = arguments_of(i);
    if (found == launch.program->routines.end() || found->second.function->sizes.size() != arguments.size())
      fail(warp, lane, EMU_CRASH, "calls a pointer at " + place_of(i) + " that is no function of that type.");
    const Routine& routine = found->second;
    Thread& thread = warp.threads[lane];
    const u64 frame = thread.stack.size();
    if (frame > MOST_STACK_BYTES || thread.calls.size() > MOST_CALLS) fail(warp, lane, EMU_CRASH, "overflows its stack at " + place_of(i) + ".");
    thread.stack.resize(frame + routine.function->frame_bytes, char(UNSET_LOCAL));
    for (size_t index = 0; index < arguments.size(); ++index)
      memcpy(&thread.stack[frame + routine.function->offsets[index]], in_frame(warp, lane, arguments[index].value), routine.function->sizes[index]);
    bool recurs = false;
    for (const Call& earlier : thread.calls) recurs |= earlier.routine == &routine;
    thread.calls.push_back({&i, &routine, warp[FRAME][lane], {}});
    for (u32 slot = 0; recurs && slot < routine.slots; ++slot) thread.calls.back().saved.push_back(warp[routine.first_slot + slot][lane]);
    warp[FRAME][lane] = LOCAL_WINDOW + frame;
    warp.send(1u << lane, routine.entry);
  }
}

void return_from_call(Warp& warp, const Instruction&, Lanes lanes) {
  if (warp.threads[__builtin_ctz(lanes)].calls.empty()) return leave(warp, lanes);
  FOR_LANES(lane, lanes) {
    Thread& thread = warp.threads[lane];
    const Call& call = thread.calls.back();
    const Function& function = *call.routine->function;
    const u64 frame = warp[FRAME][lane] - LOCAL_WINDOW;
    warp[FRAME][lane] = call.frame;
    if (call.from->option) memcpy(result_of(warp, lane, *call.from), &thread.stack[frame + function.result_offset], function.result_bytes);
    for (size_t slot = 0; slot < call.saved.size(); ++slot) warp[call.routine->first_slot + slot][lane] = call.saved[slot];
    warp.send(1u << lane, call.from->site + 1);
    thread.stack.resize(frame), thread.calls.pop_back();
  }
}

// One lane's call of a function that the driver provides.
struct DriverCall {
  Warp& warp;
  int lane;
  const Instruction& i;

  u64 argument(int index) const {
    u64 value = 0;
    return memcpy(&value, in_frame(warp, lane, arguments_of(i)[index].value), arguments_of(i)[index].index), value;
  }
  u64 read(u64 address, u32 bytes) const {
    u64 value = 0;
    return memcpy(&value, touch(warp, lane, i, address, bytes, 1, READ), bytes), value;
  }
  string text(u64 address) const {
    string result = address ? "" : "(null)";
    while (const char letter = address ? read(address++, 1) : 0) result += letter;
    return result;
  }
  void give(u64 value, size_t bytes) const {
    if (i.option) memcpy(result_of(warp, lane, i), &value, bytes);
  }
};

void print(const DriverCall& call) {
  if (launch.is_counted) return call.give(0, 4);
  const string pattern = call.text(call.argument(0));
  u64 next = call.argument(1), count = 0;
  const auto take = [&](u32 bytes) { return ++count, next = (next + bytes - 1) / bytes * bytes + bytes, call.read(next - bytes, bytes); };
  for (size_t at = 0; at < pattern.size(); ++at) {
    const size_t end = pattern[at] == '%' ? pattern.find_first_not_of("#0- +123456789.*hlz", at + 1) : string::npos;
    if (end == string::npos) { putchar(pattern[at]); continue; }
    string field = pattern.substr(at, end + 1 - at);
    for (size_t star; (star = field.find('*')) != string::npos;) field.replace(star, 1, format("%d", int(take(4))));
    const char conversion = pattern[at = end];
    if (conversion == 's') printf("%s", format(field.c_str(), call.text(take(8)).c_str()).c_str());
    else if (strchr("eEfFgGaA", conversion)) printf(field.c_str(), as<double>(take(8)));
    else if (strchr("diouxXcp", conversion)) printf(field.c_str(), take(field.find_first_of("lzp") == string::npos ? 4 : 8));
    else fputs(conversion == '%' ? "%" : field.c_str(), stdout);
  }
  call.give(count, 4);
}

void fail_assertion(const DriverCall& call) {
  fail(call.warp, call.lane, EMU_ASSERT, "fails the assertion `" + call.text(call.argument(0)) + "` at " + place_of(call.i) + ".");
}

void allocate(const DriverCall& call) {
  const u64 bytes = call.argument(0);
  const Region* region = bytes < 1 << 30 ? allocate_region(Region::GLOBAL, "(the memory from malloc at " + place_of(call.i) + ")", bytes, 0) : nullptr;
  for (u64 offset = 0; region && offset + 4 <= bytes; offset += 4) memcpy(region->storage + offset, &EMU_UNSET, 4);
  call.give(region ? region->address : 0, 8);
}

void deallocate(const DriverCall& call) {
  const u64 address = call.argument(0);
  Region* region = global_region(address);
  if (address && (!region || region->address != address || region->name[0] != '(' || region->space == Region::FREED))
    fail(call.warp, call.lane, EMU_CRASH, "frees a pointer at " + place_of(call.i) + " that malloc did not give, or that is already free.");
  if (region) region->space = Region::FREED;
}

template <void (*function)(const DriverCall&)> void call_driver(Warp& warp, const Instruction& i, Lanes lanes) {
  keep_to_one_core();
  FOR_LANES(lane, lanes) function({warp, int(lane), i});
}

Handler callee(const Term& term) {
  if (term.name == "vprintf") return call_driver<print>;
  if (term.name == "__assertfail") return call_driver<fail_assertion>;
  if (term.name == "malloc") return call_driver<allocate>;
  if (term.name == "free") return call_driver<deallocate>;
  if (term.kind == Term::REGISTER) return call;
  return HANDLER { (warp[i.operands[i.option][0]][0] ? call : not_emulated)(warp, i, lanes); };
}

}  // namespace

void decode_control(Instruction& i, const Statement& s, const string& name) {
  const Term* source = s.arguments.size() == 2 && !s.arguments[1].bracket ? &s.arguments[1].terms[0] : nullptr;
  if (name == "bra") {
    i.target += s.arguments[0].terms[0].index, i.run = branch;
  } else if (name == "brx") {
    i.run = HANDLER {
      const vector<Term>& labels = i.statement->arguments[1].terms;
      FOR_LANES(lane, lanes) {
        if (u32(warp[i.d][lane]) >= labels.size()) fail(warp, lane, EMU_CRASH, "jumps at " + place_of(i) + " to no case of the switch.");
        warp.send(1u << lane, i.target + labels[u32(warp[i.d][lane])].index);
      }
    };
  } else if (name == "call") {
    i.option = s.arguments[0].bracket != 0;  // where the function stands: after its result, if it has one
    i.run = callee(s.arguments[i.option].terms[0]);
  } else if (name == "ret") {
    i.run = return_from_call;
  } else if (name == "exit") {
    i.run = HANDLER { leave(warp, lanes); };
  } else if (name == "trap" || name == "brkpt") {
    i.run = HANDLER { fail(warp, __builtin_ctz(lanes), EMU_CRASH, "traps at " + place_of(i) + "."); };
  } else if (name == "nanosleep" || name == "griddepcontrol" || name == "setmaxnreg" || name == "pmevent") {
    i.run = HANDLER {};  // launches never overlap, and registers are plenty
  } else if (name == "mov" && source && is_clock(source->name)) {
    i.scalar = SCALAR(launch.clock), i.run = HANDLER { launch.clock += 256, run_scalar(warp, i, lanes); };
  } else if ((name == "mov" || (name == "cvta" && !i.is_shared)) && source && source->kind == Term::IN_FRAME) {
    i.scalar = SCALAR(a + i.operands[1].offset);
  }
}

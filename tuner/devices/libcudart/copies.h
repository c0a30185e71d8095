// Copies. A card lets most wrong ones pass, or returns a code that few programs read. These stop the program.
namespace {

enum Side { ON_HOST, ON_DEVICE, EITHER };
enum Manner { SYNCHRONOUS, ASYNCHRONOUS };

// The sizes of the next copy's arrays, as far as the compiler knows them; see include/cuda_runtime.h.
thread_local std::map<const void*, size_t> array_bytes;
auto& unset_read = *new string;  // once a kernel has stored what it made of unset memory: where that was read

struct Skipped {};  // a copy that has been reported, in a run that goes on

// Where the bytes are stored, once they are known to be all there, and on the right side.
char* checked(const char* call, const char* role, const void* pointer, size_t bytes, Side side) {
  const Allocation* memory = allocation_at(pointer);
  const bool on_device = memory ? memory->kind == DEVICE : emu_storage(uint64_t(pointer), 1) != nullptr;
  const bool shared_with_device = memory && memory->is_shared_with_device();
  const auto refuse = [&](const auto&... why) {
    stop_unless_asked(text(here(), ": The ", role, " of ", call, why..., "."), "crash", here());
    throw Skipped{};
  };
  const string name = memory && memory->kind != HEAP ? text(", ", memory->name, ",") : "";
  const char* advice = strstr(call, "Memset") ? "" : ". Check the direction, and the order of the arguments";

  if (!pointer) refuse(" is a null pointer");
  if (variables.count(pointer) && !memory) refuse(" is a variable on the device. Use cudaMemcpyToSymbol or cudaMemcpyFromSymbol");
  if (memory && !memory->freed_at.empty()) refuse(name, " was freed at ", memory->freed_at);
  if (side == ON_HOST && on_device) refuse(name, " is device memory, but should be on the host", advice);
  if (side == ON_DEVICE && !on_device && !shared_with_device) refuse(" is not device memory, but should be", advice);
  const size_t known_bytes = array_bytes.count(pointer) ? array_bytes.extract(pointer).mapped() : SIZE_MAX;
  if (!on_device && bytes > known_bytes) refuse(" has ", known_bytes, " bytes, so ", bytes, " go past its end");
  if (!memory) {
    void* storage = on_device ? emu_storage(uint64_t(pointer), bytes) : (void*)pointer;
    if (!storage) refuse(" has fewer than ", bytes, " bytes");
    return (char*)storage;
  }
  const size_t offset = (const char*)pointer - memory->address;
  if (offset > memory->bytes || bytes > memory->bytes - offset)
    refuse(name, " has ", memory->bytes, " bytes, so ", bytes, " from offset ", offset, " go past its end");
  return memory->storage + offset;
}

size_t span(size_t pitch, size_t width, size_t rows) { return (rows - 1) * pitch + width; }

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes attributes;
  cudaPointerGetAttributes(&attributes, pointer);
  return attributes.type;
}

void require_defined(const Work& work, const void* from, const char* row, size_t width) {
  for (size_t at = -uintptr_t(row) % 4; !unset_read.empty() && at + 4 <= width; at += 4)
    if (!memcmp(row + at, &EMU_UNDEFINED, 4))
      return stop_unless_asked(text(work.place, ": ", work.name, " brings back a result in ", emu_name(uint64_t(from)),
                                    " that was made from memory which was never set.\n", unset_read), "wrong", work.place);
}

cudaError_t copy(const char* call, void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                 size_t rows, cudaMemcpyKind kind, cudaStream_t handle, Manner manner) try {
  ENTER;
  CUstream_st& stream = stream_of(handle);
  if (unsigned(kind) > cudaMemcpyDefault) return fail(cudaErrorInvalidMemcpyDirection);
  if (width > to_pitch || width > from_pitch) return fail(cudaErrorInvalidPitchValue);
  if (!width || !rows) return cudaSuccess;
  // In cudaMemcpyKind, the lower bit is the destination's side and the upper one the source's.
  const bool inferred = kind == cudaMemcpyDefault;
  char* target = checked(call, "destination", to, span(to_pitch, width, rows), inferred ? EITHER : Side(kind & 1));
  char* origin = checked(call, "source", from, span(from_pitch, width, rows), inferred ? EITHER : Side(kind >> 1));
  const cudaMemoryType to_type = type_of(to), from_type = type_of(from);
  const bool to_device = to_type == cudaMemoryTypeDevice, from_device = from_type == cudaMemoryTypeDevice;
  const bool to_pageable = to_type == cudaMemoryTypeUnregistered, from_pageable = from_type == cudaMemoryTypeUnregistered;

  trace("copy", to_device == from_device ? "copy on the card" : to_device ? "upload" : "download", width * rows,
        to_pageable || from_pageable ? "pageable" : "pinned");
  const bool is_staged = manner == SYNCHRONOUS && from_pageable && to_device;
  if (is_staged) cudaStreamSynchronize(handle);
  const Queued work = enqueue(stream, call, here());
  work->is_staged = is_staged;
  open_pages();
  for (size_t row = 0; row < rows; ++row, target += to_pitch, origin += from_pitch) {
    if (!from_pageable) touch(work, EMU_READS, emu_name(uint64_t(from)), origin, width);
    if (!to_pageable) touch(work, EMU_WRITES, emu_name(uint64_t(to)), target, width, to_device && !memcmp(target, origin, width));
    if (from_device && !to_device) require_defined(*work, from, origin, width);
    memmove(target, origin, width);
  }
  const bool within_host = kind == cudaMemcpyHostToHost || (from_pageable && to_type == cudaMemoryTypeHost);
  const bool waits = to_pageable || within_host || (manner == SYNCHRONOUS && !is_staged && !(to_device && from_device));
  wait_for(waits ? stream.clock : host_clock);
  return cudaSuccess;
} catch (const Skipped&) {
  return cudaSuccess;
}

// Arrays of textures are left out, so both sides are pitched pointers.
cudaError_t copy_volume(const char* call, const cudaMemcpy3DParms& given, cudaStream_t stream, Manner manner) {
  const auto slice = [&](const cudaPitchedPtr& side, cudaPos at, size_t z) {
    return (char*)side.ptr + ((at.z + z) * side.ysize + at.y) * side.pitch + at.x;
  };
  if (given.srcArray || given.dstArray) return fail(cudaErrorInvalidValue);
  for (size_t z = 0; z < given.extent.depth; ++z)
    if (const cudaError_t error = copy(call, slice(given.dstPtr, given.dstPos, z), given.dstPtr.pitch, slice(given.srcPtr, given.srcPos, z),
                                       given.srcPtr.pitch, given.extent.width, given.extent.height, given.kind, stream, manner))
      return error;
  return cudaSuccess;
}

cudaError_t fill(const char* call, void* to, size_t pitch, int value, size_t width, size_t rows, cudaStream_t handle, Manner manner) try {
  ENTER;
  CUstream_st& stream = stream_of(handle);
  if (width > pitch) return fail(cudaErrorInvalidValue);
  if (!width || !rows) return cudaSuccess;
  char* target = checked(call, "destination", to, span(pitch, width, rows), ON_DEVICE);
  trace("copy", "memset", width * rows, "pinned");
  const Queued work = enqueue(stream, call, here());
  open_pages();
  for (size_t row = 0; row < rows; ++row, target += pitch) {
    touch(work, EMU_WRITES, emu_name(uint64_t(to)), target, width);
    memset(target, value, width);
  }
  wait_for(manner == SYNCHRONOUS && type_of(to) == cudaMemoryTypeHost ? stream.clock : host_clock);
  return cudaSuccess;
} catch (const Skipped&) {
  return cudaSuccess;
}

cudaError_t fill_volume(const char* call, cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream, Manner manner) {
  for (size_t z = 0; z < extent.depth; ++z)
    if (const cudaError_t error = fill(call, (char*)to.ptr + z * to.ysize * to.pitch, to.pitch, value, extent.width, extent.height, stream, manner))
      return error;
  return cudaSuccess;
}

char* within_symbol(const char* call, const void* symbol, size_t bytes, size_t offset) {
  size_t size;
  char* address = find_variable(symbol, &size);
  if (!address) stop(text(here(), ": ", call, " gets no __device__ or __constant__ variable. Name one, without &."));
  if (offset > size || bytes > size - offset)
    stop(text(here(), ": The variable in ", call, " has ", size, " bytes, so ", bytes, " from offset ", offset,
              " go past its end."));
  return address + offset;
}

cudaError_t to_symbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind,
                      cudaStream_t stream, Manner manner) {
  ENTER;
  const char* call = "cudaMemcpyToSymbol";
  if (kind == cudaMemcpyHostToHost || kind == cudaMemcpyDeviceToHost) return fail(cudaErrorInvalidMemcpyDirection);
  if (kind == cudaMemcpyHostToDevice && type_of(from) == cudaMemoryTypeDevice) {  // a card copies it all the same
    report("note", text(here(), ": ", call, " copies from device memory, and should say cudaMemcpyDeviceToDevice."));
    kind = cudaMemcpyDeviceToDevice;
  }
  return copy(call, within_symbol(call, symbol, bytes, offset), bytes, from, bytes, bytes, 1, kind, stream, manner);
}

cudaError_t from_symbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                        cudaStream_t stream, Manner manner) {
  ENTER;
  const char* call = "cudaMemcpyFromSymbol";
  if (kind == cudaMemcpyHostToHost || kind == cudaMemcpyHostToDevice) return fail(cudaErrorInvalidMemcpyDirection);
  return copy(call, to, bytes, within_symbol(call, symbol, bytes, offset), bytes, bytes, 1, kind, stream, manner);
}

}  // namespace

extern "C" void kernellab_array(const void* start, size_t bytes) { array_bytes[start] = bytes; }

API cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return copy(__func__, to, bytes, from, bytes, bytes, 1, kind, nullptr, SYNCHRONOUS);
}
API cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(__func__, to, bytes, from, bytes, bytes, 1, kind, stream, ASYNCHRONOUS);
}
API cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                 cudaMemcpyKind kind) {
  return copy(__func__, to, to_pitch, from, from_pitch, width, rows, kind, nullptr, SYNCHRONOUS);
}
API cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(__func__, to, to_pitch, from, from_pitch, width, rows, kind, stream, ASYNCHRONOUS);
}

API cudaMemcpy3D(const cudaMemcpy3DParms* given) { return copy_volume(__func__, *given, nullptr, SYNCHRONOUS); }
API cudaMemcpy3DAsync(const cudaMemcpy3DParms* given, cudaStream_t stream) { return copy_volume(__func__, *given, stream, ASYNCHRONOUS); }

API cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) { return fill_volume(__func__, to, value, extent, nullptr, SYNCHRONOUS); }
API cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
  return fill_volume(__func__, to, value, extent, stream, ASYNCHRONOUS);
}
API cudaMemset(void* to, int value, size_t bytes) { return fill(__func__, to, bytes, value, bytes, 1, nullptr, SYNCHRONOUS); }
API cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return fill(__func__, to, bytes, value, bytes, 1, stream, ASYNCHRONOUS);
}
API cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t rows) {
  return fill(__func__, to, pitch, value, width, rows, nullptr, SYNCHRONOUS);
}
API cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t rows, cudaStream_t stream) {
  return fill(__func__, to, pitch, value, width, rows, stream, ASYNCHRONOUS);
}

API cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return to_symbol(symbol, from, bytes, offset, kind, nullptr, SYNCHRONOUS);
}
API cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return to_symbol(symbol, from, bytes, offset, kind, stream, ASYNCHRONOUS);
}
API cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return from_symbol(to, symbol, bytes, offset, kind, nullptr, SYNCHRONOUS);
}
API cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return from_symbol(to, symbol, bytes, offset, kind, stream, ASYNCHRONOUS);
}

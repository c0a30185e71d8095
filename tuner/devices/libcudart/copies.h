// Copies. A card lets most wrong ones pass, or returns a code that few programs read. These stop the program.
namespace {

enum Side { ON_HOST, ON_DEVICE, EITHER };

// Where the bytes are stored, once they are known to be all there, and on the right side.
char* checked(const char* call, const char* role, const void* pointer, size_t bytes, Side side) {
  const Allocation* memory = allocation_at(pointer);
  const bool on_device = memory ? memory->kind == DEVICE : emu_storage(uint64_t(pointer), 1) != nullptr;
  const bool shared_with_device = memory && memory->kind != DEVICE && memory->kind != HEAP;
  const auto refuse = [&](const auto&... why) { stop(text(here(), ": The ", role, " of ", call, why..., ".")); };
  const string name = memory && memory->kind != HEAP ? text(", ", memory->name, ",") : "";
  const char* advice = strstr(call, "Memset") ? "" : ". Check the direction, and the order of the arguments";

  if (!pointer) refuse(" is a null pointer");
  if (variables.count(pointer) && !memory) refuse(" is a variable on the device. Use cudaMemcpyToSymbol or cudaMemcpyFromSymbol");
  if (memory && !memory->freed_at.empty()) refuse(name, " was freed at ", memory->freed_at);
  if (side == ON_HOST && on_device) refuse(name, " is device memory, but should be on the host", advice);
  if (side == ON_DEVICE && !on_device && !shared_with_device) refuse(" is not device memory, but should be", advice);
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

cudaError_t copy(const char* call, void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                 size_t rows, cudaMemcpyKind kind, cudaStream_t stream = nullptr) {
  USE(stream);
  if (width > to_pitch || width > from_pitch) return fail(cudaErrorInvalidPitchValue);
  if (!width || !rows) return cudaSuccess;
  // In cudaMemcpyKind, the lower bit is the destination's side and the upper one the source's.
  const bool inferred = kind == cudaMemcpyDefault;
  char* target = checked(call, "destination", to, span(to_pitch, width, rows), inferred ? EITHER : Side(kind & 1));
  char* origin = checked(call, "source", from, span(from_pitch, width, rows), inferred ? EITHER : Side(kind >> 1));
  for (size_t row = 0; row < rows; ++row) memmove(target + row * to_pitch, origin + row * from_pitch, width);
  return cudaSuccess;
}

cudaError_t fill(const char* call, void* to, size_t pitch, int value, size_t width, size_t rows,
                 cudaStream_t stream = nullptr) {
  USE(stream);
  if (!width || !rows) return cudaSuccess;
  char* target = checked(call, "destination", to, span(pitch, width, rows), ON_DEVICE);
  for (size_t row = 0; row < rows; ++row) memset(target + row * pitch, value, width);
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

}  // namespace

// What prelude.h makes of cudaMemcpy. A size that the compiler does not know is SIZE_MAX.
API kernellab_copy(void* to, size_t to_size, const void* from, size_t from_size, size_t bytes, cudaMemcpyKind kind) {
  for (auto [role, size, side] : {std::tuple("destination", to_size, kind & 1), {"source", from_size, kind >> 1}})
    if (bytes > size && side != ON_DEVICE)
      stop(text(here(), ": The ", role, " of cudaMemcpy has ", size, " bytes, so ", bytes, " go past its end."));
  return cudaMemcpy(to, from, bytes, kind);
}

API cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return copy(__func__, to, bytes, from, bytes, bytes, 1, kind);
}
API cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(__func__, to, bytes, from, bytes, bytes, 1, kind, stream);
}
API cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                 cudaMemcpyKind kind) {
  return copy(__func__, to, to_pitch, from, from_pitch, width, rows, kind);
}
API cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(__func__, to, to_pitch, from, from_pitch, width, rows, kind, stream);
}

API cudaMemset(void* to, int value, size_t bytes) { return fill(__func__, to, bytes, value, bytes, 1); }
API cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return fill(__func__, to, bytes, value, bytes, 1, stream);
}
API cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t rows) {
  return fill(__func__, to, pitch, value, width, rows);
}

API cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  ENTER;
  const char* call = "cudaMemcpyToSymbol";
  const Allocation* source = allocation_at(from);
  if (kind == cudaMemcpyHostToDevice && source && source->kind == DEVICE) {  // a card copies it all the same
    report("note", text(here(), ": ", call, " copies from device memory, and should say cudaMemcpyDeviceToDevice."));
    kind = cudaMemcpyDeviceToDevice;
  }
  return copy(call, within_symbol(call, symbol, bytes, offset), bytes, from, bytes, bytes, 1, kind, stream);
}
API cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  ENTER;
  const char* call = "cudaMemcpyFromSymbol";
  return copy(call, to, bytes, within_symbol(call, symbol, bytes, offset), bytes, bytes, 1, kind, stream);
}
API cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind, nullptr);
}
API cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, kind, nullptr);
}

// Streams and events. Each operation ends before its call returns, which is one order that a card allows.
struct CUstream_st {
  bool destroyed;
};

struct CUevent_st {
  bool timed, recorded, destroyed;
  std::chrono::steady_clock::time_point time;
};

namespace {

auto& handles = *new std::set<const void*>;

template <class Handle>
cudaError_t create(Handle** handle, Handle initial) {
  ENTER;
  handles.insert(*handle = new Handle(initial));
  return cudaSuccess;
}

template <class Handle>
Handle& existing(Handle* handle, const char* what) {
  if (!handles.count(handle)) stop(text(here(), ": This ", what, " was never created."));
  if (handle->destroyed) stop(text(here(), ": This ", what, " was destroyed before."));
  return *handle;
}

cudaError_t use(cudaStream_t stream) {
  ENTER;
  if (stream && stream != cudaStreamLegacy && stream != cudaStreamPerThread) existing(stream, "stream");
  return cudaSuccess;
}

cudaError_t use(cudaEvent_t event) {
  ENTER;
  existing(event, "event");
  return cudaSuccess;
}

}  // namespace

#define USE(handle) \
  ENTER;            \
  use(handle)

API cudaDeviceSynchronize() { return use(cudaStream_t()); }
API cudaStreamCreate(cudaStream_t* stream) { return create(stream, {}); }
API cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return create(stream, {}); }
API cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) { return create(stream, {}); }
API cudaStreamSynchronize(cudaStream_t stream) { return use(stream); }
API cudaStreamQuery(cudaStream_t stream) { return use(stream); }
API cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID, const cudaStreamAttrValue*) { return use(stream); }
API cudaStreamAttachMemAsync(cudaStream_t stream, void*, size_t, unsigned) { return use(stream); }

API cudaStreamDestroy(cudaStream_t stream) {
  ENTER;
  if (!stream) return fail(cudaErrorInvalidResourceHandle);
  existing(stream, "stream").destroyed = true;
  return cudaSuccess;
}

API cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  USE(stream);
  return use(event);
}

API cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
  if (cudaError_t error = use(stream)) return error;
  callback(stream, cudaSuccess, data);
  return cudaSuccess;
}

API cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  if (cudaError_t error = use(stream)) return error;
  function(data);
  return cudaSuccess;
}

API cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return create(event, {!(flags & cudaEventDisableTiming)});
}
API cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }
API cudaEventSynchronize(cudaEvent_t event) { return use(event); }
API cudaEventQuery(cudaEvent_t event) { return use(event); }

API cudaEventDestroy(cudaEvent_t event) {
  USE(event);
  event->destroyed = true;
  return cudaSuccess;
}

API cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  USE(stream);
  existing(event, "event").recorded = true;
  event->time = std::chrono::steady_clock::now();
  return cudaSuccess;
}
API cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) { return cudaEventRecord(event, stream); }

API cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  ENTER;
  for (cudaEvent_t event : {start, end})
    if (!existing(event, "event").recorded || !event->timed) return fail(cudaErrorInvalidResourceHandle);
  report("note", "The times that the program measures are the emulator's, and say nothing about a GPU.");
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

// Streams and events. order.h has the rules.
struct CUevent_st {
  bool timed, recorded, destroyed;
  std::chrono::steady_clock::time_point time;
  VectorClock clock;  // what came before its last record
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

CUstream_st& stream_of(cudaStream_t handle) {
  thread_local auto& of_this_thread = *new CUstream_st{true};
  return !handle || handle == cudaStreamLegacy ? default_stream : handle == cudaStreamPerThread ? of_this_thread : existing(handle, "stream");
}

cudaError_t use(cudaStream_t stream) {
  ENTER;
  stream_of(stream);
  return cudaSuccess;
}

}  // namespace

API cudaDeviceSynchronize() {
  ENTER;
  wait_for(all_streams);
  return cudaSuccess;
}

API cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return flags > cudaStreamNonBlocking ? fail(cudaErrorInvalidValue) : create(stream, {flags != cudaStreamNonBlocking});
}
API cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
API cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) { return cudaStreamCreateWithFlags(stream, flags); }
API cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID, const cudaStreamAttrValue*) { return use(stream); }
API cudaStreamAttachMemAsync(cudaStream_t stream, void*, size_t, unsigned) { return use(stream); }

API cudaStreamSynchronize(cudaStream_t stream) {
  ENTER;
  wait_for(enqueue(stream_of(stream))->stream->clock);
  return cudaSuccess;
}
API cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }  // it always finds the work done

API cudaStreamDestroy(cudaStream_t stream) {
  ENTER;
  if (!stream) return fail(cudaErrorInvalidResourceHandle);
  existing(stream, "stream").destroyed = true;
  return cudaSuccess;
}

API cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  ENTER;
  enqueue(stream_of(stream), "", "", existing(event, "event").clock);
  return cudaSuccess;
}

API cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  ENTER;
  called_back.join(enqueue(stream_of(stream))->stream->clock);
  open_pages(), function(data), guard_pages();  // what it touches is not watched
  return cudaSuccess;
}

API cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
  auto call = [&] { callback(stream, cudaSuccess, data); };
  return cudaLaunchHostFunc(stream, [](void* bound) { (*static_cast<decltype(call)*>(bound))(); }, &call);
}

API cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return create(event, {!(flags & cudaEventDisableTiming)});
}
API cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

API cudaEventSynchronize(cudaEvent_t event) {
  ENTER;
  wait_for(existing(event, "event").clock);
  return cudaSuccess;
}
API cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

API cudaEventDestroy(cudaEvent_t event) {
  ENTER;
  existing(event, "event").destroyed = true;
  return cudaSuccess;
}

API cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  ENTER;
  existing(event, "event").recorded = true;
  event->time = std::chrono::steady_clock::now();
  event->clock = enqueue(stream_of(stream))->stream->clock;
  return cudaSuccess;
}
API cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned) { return cudaEventRecord(event, stream); }

API cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  ENTER;
  for (cudaEvent_t event : {start, end})
    if (!existing(event, "event").recorded || !event->timed) return fail(cudaErrorInvalidResourceHandle);
  const auto is_over = [](const auto& count) { return host_clock.covers(count.first, count.second); };
  if (!std::all_of(end->clock.counts.begin(), end->clock.counts.end(), is_over))
    report("note", text(here(), ": Nothing has waited for the last event, so a card may give cudaErrorNotReady and no time. Call cudaEventSynchronize first."));
  report("note", "The times that the program measures are the emulator's, and say nothing about a GPU.");
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

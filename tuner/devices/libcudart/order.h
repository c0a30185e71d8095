// What is known to be over before what, across streams and the host, by CUDA's documented rules.
//
// Each piece of work runs as soon as it is queued, which is one order that a card allows. The bytes that it
// touched are kept until the host has waited for it. Other work that touches them and need not wait is a race.
namespace {

// For each stream, how many of its pieces of work are over.
struct VectorClock {
  std::map<const CUstream_st*, uint64_t> counts;

  void join(const VectorClock& other) {
    for (const auto& [stream, count] : other.counts) counts[stream] = std::max(counts[stream], count);
  }
  bool covers(const CUstream_st* stream, uint64_t count) const {
    const auto found = counts.find(stream);
    return found != counts.end() && found->second >= count;
  }
};

}  // namespace

struct CUstream_st {
  bool is_blocking;  // it and the default stream wait for each other
  bool destroyed;
  VectorClock clock;  // what its next piece of work comes after
};

namespace {

struct Work {
  CUstream_st* stream;
  uint64_t number;
  string name, place;
  bool is_staged;  // a copy from pageable memory, which may return before it has arrived
};
using Queued = std::shared_ptr<Work>;

// Bytes that some work touches. A later copy of the same values is as good as the first, so there may be several.
struct Span {
  const char* end;
  std::vector<Queued> works;

  bool is_over(const VectorClock& clock) const {
    return std::any_of(works.begin(), works.end(), [&](const Queued& work) { return clock.covers(work->stream, work->number); });
  }
};
using Spans = std::map<const char*, Span>;  // by their start. They do not overlap

struct Group {
  const CUstream_st* stream;
  EmuUse use;
  bool host_sees_it;
  bool operator<(const Group& other) const {
    return std::tie(stream, use, host_sees_it) < std::tie(other.stream, other.use, other.host_sees_it);
  }
};

auto& default_stream = *new CUstream_st{};
auto &host_clock = *new VectorClock, &blocking_streams = *new VectorClock, &all_streams = *new VectorClock;
// What came before a callback, which may tell the host so by means that cannot be seen here.
auto& called_back = *new VectorClock;
auto& pending = *new std::map<Group, Spans>;

void open_pages(), guard_pages();  // in host_accesses.h

Spans::iterator first_overlap(Spans& spans, const char* start) {
  const auto next = spans.upper_bound(start);
  return next != spans.begin() && std::prev(next)->second.end > start ? std::prev(next) : next;
}

void erase(Spans& spans, const char* start, const char* end) {
  for (auto span = first_overlap(spans, start); span != spans.end() && span->first < end;) {
    if (span->second.end > end) spans[end] = span->second;
    if (span->first < start) span++->second.end = start;
    else span = spans.erase(span);
  }
}

bool conflict(EmuUse one, EmuUse other) { return one != other || one == EMU_WRITES; }

string may_still_use(const Work& work, EmuUse use) {
  return text(work.name, " at ", work.place, " may still be ", use == EMU_READS ? "reading" : "writing", " it");
}

// `after` is what else the work waits for.
Queued enqueue(CUstream_st& stream, const string& name = "", const string& place = "", const VectorClock& after = {}) {
  stream.clock.join(host_clock), stream.clock.join(after);
  if (&stream == &default_stream) stream.clock.join(blocking_streams);
  if (stream.is_blocking) stream.clock.join(default_stream.clock);
  const Queued work(new Work{&stream, ++stream.clock.counts[&stream], name, place, false});
  if (stream.is_blocking) blocking_streams.join(stream.clock);
  all_streams.join(stream.clock);
  return work;
}

// With the host's own clock it waits for nothing, and only guards the pages of new work.
void wait_for(const VectorClock& clock) {
  host_clock.join(clock);
  for (auto group = pending.begin(); group != pending.end() && &clock != &host_clock;) {
    Spans& spans = group->second;
    for (auto span = spans.begin(); span != spans.end();) span = span->second.is_over(host_clock) ? spans.erase(span) : std::next(span);
    group = spans.empty() ? pending.erase(group) : std::next(group);
  }
  guard_pages();
}

void trust_callbacks(const string& both) {
  report("note", both + " That is a race, unless the host has waited for a callback in between.");
}

void report_race(const Work& mine, EmuUse use, const string& array, const Work& other, EmuUse other_use) {
  const string both = text(mine.place, ": ", mine.name, use == EMU_READS ? " reads " : " writes ", array, ", while ",
                           may_still_use(other, other_use), " in another stream.");
  if (called_back.covers(other.stream, other.number)) return trust_callbacks(both);
  if (other.is_staged)
    return report("note", both + " A copy from pageable memory can return before it has arrived, and a non-blocking stream does not wait for it.");
  const bool involves_default = mine.stream == &default_stream || other.stream == &default_stream;
  stop_unless_asked(text(both, " That is a race: ", involves_default ? "the default stream and a non-blocking one do not wait for each other. " : "",
                         "cudaStreamWaitEvent or cudaStreamSynchronize is missing between them."), "wrong", mine.place);
}

// `repeats` says that a write changes nothing, as when each stream uploads the same weights.
void touch(const Queued& work, EmuUse use, const string& array, const char* start, size_t bytes, bool repeats = false) {
  const char* end = start + bytes;
  for (auto& [group, spans] : pending) {
    if (group.stream == work->stream || !conflict(repeats ? EMU_READS : use, group.use)) continue;
    for (auto span = first_overlap(spans, start); span != spans.end() && span->first < end; ++span) {
      if (span->second.is_over(work->stream->clock)) continue;
      if (repeats && group.use == EMU_WRITES && span->first >= start && span->second.end <= end) span->second.works.push_back(work);
      else report_race(*work, use, array, *span->second.works[0], group.use);
    }
  }
  const Allocation* memory = allocation_at(start);
  Spans& own = pending[{work->stream, repeats ? EMU_READS : use, memory && memory->is_shared_with_device()}];
  erase(own, start, end);
  own[start] = {end, {work}};
}

}  // namespace

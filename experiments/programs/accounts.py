"""Adds a program's events up by kernel and kind of copy, and points out what the labs teach."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from statistics import median

import numpy as np

from experiments.recorded import recorded
from tuner.predict import from_counts
from tuner.predict.cards import Card
from tuner.predict.model import facts_of, launch_us, resource_us
from tuner.programs.events import Counted, Event, short_name
from tuner.results import kinds

LANES = "kernel", "copy", "allocation"
BINS, PROFILED_KERNELS = 300, 3
OFTEN, NOTABLE = 50, 0.05  # calls, and a share of the time that is not the host's
LAUNCH_HOST_US = 2.5  # that a launch costs the host, and so the least from one to the next

Shape = tuple[int, str]  # an event's size and key


class Accounts:
    """`events` is read once. It may be long, so only three numbers are kept of each."""

    def __init__(
        self, card: Card, counted: Counted, events: Iterable[Event], seconds: float, is_measured: bool
    ) -> None:
        self._card, self._counted, self._is_measured = card, counted, is_measured
        self._calls: dict[tuple[str, str], Counter[Shape]] = defaultdict(Counter)
        self._times: dict[tuple[str, str], dict[Shape, float]] = defaultdict(lambda: defaultdict(float))
        spans = {lane: (array("d"), array("d")) for lane in LANES}
        name_of, predicted_us = cache(short_name), cache(self._predicted_us)
        start_up_us = busy_us = host_us = 0.0
        for event in events:
            host_us = max(host_us, event.start_ns / 1000)
            if event.kind not in LANES:
                start_up_us += max(0, event.duration_ns) / 1000
                continue
            part = event.kind, name_of(event.name) if event.kind == "kernel" else event.name
            shape = event.size, event.key
            time_us = event.duration_ns / 1000 if is_measured else predicted_us(part, shape)
            self._calls[part][shape] += 1
            self._times[part][shape] += time_us
            starts, durations = spans[event.kind]
            # The emulator's clock leaves this work out, so it is put in, one piece after the other.
            starts.append(event.start_ns / 1000 + (0 if is_measured else busy_us))
            durations.append(time_us)
            busy_us += time_us
        if is_measured or not host_us:
            host_us = max(0, seconds * 1e6 - start_up_us - busy_us)
        self.parts = sorted(
            map(self._part, self._calls), key=lambda p: (LANES.index(p["kind"]), -p["time_us"])
        )
        for kernel in [each for each in self.parts if each["kind"] == "kernel"][PROFILED_KERNELS:]:
            kernel.pop("prediction", None)
        self.parts.append(kinds.ProgramPart(name="host", kind="host", calls=0, time_us=host_us, floor_us=0))
        self.timeline = _timeline(spans)

    def advice(self) -> Iterator[str]:
        work = [part for part in self.parts if part["kind"] != "host"]
        notable_us = NOTABLE * sum(part["time_us"] for part in work)
        small_grids, multiprocessors = [], self._card.arch.multiprocessors
        for part in (part for part in work if part["time_us"] >= notable_us):
            name, calls, (size, key) = part["name"], part["calls"], self._main_shape(part)
            if part["kind"] == "kernel" and 2 * size < multiprocessors:
                small_grids.append(f"{name} has only {size}")
            elif part["kind"] == "copy" and name in ("upload", "download") and calls >= OFTEN:
                yield f"There are {calls:,} {name}s. Keep the data on the card between steps."
            elif part["kind"] == "copy" and key == "pageable" and size >= 2**20:
                yield f"The {name}s use pageable memory. With cudaMallocHost they are several times as fast."
            elif name == "allocation" and calls >= OFTEN:
                yield f"Memory is allocated {calls:,} times. Allocate it once, outside the loop."
        for part in (part for part in work if part["kind"] == "kernel" and not part["time_us"]):
            yield f"{part['name']} could not be counted, so its time is missing."
        if small_grids:
            yield (
                f"There are too few blocks for the card's {multiprocessors} multiprocessors: "
                f"{', '.join(small_grids)}. Give each launch more work, such as a batch."
            )

    def _part(self, part: tuple[str, str]) -> kinds.ProgramPart:
        (kind, name), calls, times = part, self._calls[part], self._times[part]
        found = kinds.ProgramPart(
            name=name, kind=kind, calls=calls.total(), time_us=sum(times.values()), floor_us=0
        )
        if kind == "copy":
            found["bytes"] = sum(size * count for (size, _), count in calls.items())
            found["floor_us"] = self._copy_us(name, "pinned", found["bytes"])  # as one copy
        elif kind == "kernel":
            self._describe_kernel(found)
        found["floor_us"] = min(found["floor_us"], found["time_us"])
        return found

    def _main_shape(self, part: kinds.ProgramPart) -> Shape:
        """Returns the shape that takes the most time, which stands for all."""
        times = self._times[part["kind"], part["name"]]
        return max(times, key=times.__getitem__)

    def _describe_kernel(self, part: kinds.ProgramPart) -> None:
        name, (blocks, key), card = part["name"], self._main_shape(part), self._card
        if self._is_measured:
            part["occupancy"] = card.arch.occupancy(*map(int, key.split()))
        if counts := self._counted.like(name, key, blocks):
            prediction = from_counts([counts], self._counted.lines, card)
            part.setdefault("occupancy", prediction.occupancy)
            part["limit"], part["prediction"] = prediction.limit, prediction.summary()  # type: ignore[typeddict-item]
            rates = (
                prediction.resources_us[each] for each in ("memory bandwidth", "arithmetic", "tensor cores")
            )
            all_blocks = sum(size * count for (size, _), count in self._calls["kernel", name].items())
            # A small grid leaves multiprocessors idle, which the floor does not.
            filled = min(1, blocks / card.arch.multiprocessors)
            least_us = max(next(rates), *(us * filled for us in rates)) * all_blocks / blocks
            part["floor_us"] = max(least_us, card.constants["launch_us"])

    def _predicted_us(self, part: tuple[str, str], shape: Shape) -> float:
        (kind, name), (size, key), card = part, shape, self._card
        if kind == "copy":
            return self._copy_us(name, key, size)
        if kind == "allocation":
            return _bus().allocation_us
        if not (counts := self._counted.like(name, key, size)):
            return 0  # it faulted before it was counted
        return max(
            LAUNCH_HOST_US, float(launch_us(resource_us(facts_of(counts, card, [counts]), card), card))
        )

    def _copy_us(self, name: str, memory: str, size: int) -> float:
        if name in ("upload", "download"):
            return _bus().latency_us + size / _bus().rates[name, memory]
        traffic = size if name == "memset" else 2 * size
        return self._card.constants["launch_us"] + traffic / self._card.memory_bytes


class _Bus:
    """The way between host and card, as the shipped records have it. Rates are in bytes for each µs."""

    def __init__(self) -> None:
        trips = [record for record in recorded("transfer") if "upload_us" in record.details]
        self.latency_us: float = min(trip.details["download_us"] for trip in trips) / 2
        calls = 6  # a trip allocates three arrays, and frees them
        self.allocation_us: float = min(trip.details["allocation_us"] for trip in trips) / calls
        rates = defaultdict(list)
        for trip in trips:
            sizes = {
                "upload": trip.problem.bytes_of("input", "weight"),
                "download": trip.problem.bytes_of("output"),
            }
            for name in (name for name, size in sizes.items() if size >= 2**22):
                rates[name, trip.details["memory"]].append(sizes[name] / trip.details[f"{name}_us"])
        self.rates: dict[tuple[str, str], float] = {way: median(each) for way, each in rates.items()}


_bus = cache(_Bus)


def _timeline(spans: dict[str, tuple["array[float]", "array[float]"]]) -> kinds.Timeline | None:
    """Returns how busy each lane is in each part of the time from the first event to the last."""
    lanes = {
        lane: (np.array(starts), np.add(starts, lengths))
        for lane, (starts, lengths) in spans.items()
        if starts
    }
    first = min((starts.min() for starts, _ in lanes.values()), default=0)
    if (last := max((ends.max() for _, ends in lanes.values()), default=0)) <= first:
        return None
    edges = np.linspace(0, last - first, BINS + 1)

    def time_since(moments: np.ndarray) -> np.ndarray:
        """For each edge, adds up how long ago each earlier moment was."""
        ordered = np.sort(moments - first)
        earlier = np.searchsorted(ordered, edges)
        since: np.ndarray = earlier * edges - np.append(0, ordered.cumsum())[earlier]
        return since

    shares = {lane: np.diff(time_since(a) - time_since(b)) / edges[1] for lane, (a, b) in lanes.items()}
    busy = {lane: each.clip(0, 1).round(3).tolist() for lane, each in shares.items()}
    return kinds.Timeline(length_us=float(last - first), busy=busy)

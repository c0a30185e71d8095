"""What each kind of record holds in its `details`. A record is checked against its class when it is read."""

import sys
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta

from tuner.timing.ceilings import Ceilings
from variants.space import Value

Positive = Annotated[float, Meta(gt=0, le=sys.float_info.max)]


class Kernel(TypedDict):
    """The fields that identify a kernel which a network or a model ran."""

    layer: str
    batch: int
    variant: str
    config: dict[str, Value]
    source_hash: str
    precision: NotRequired[str]  # by default the record's own
    path: NotRequired[str]
    binary_hash: NotRequired[str]


class Trial(TypedDict, total=False):
    """A final has the same details."""

    timeout_s: float
    emulated_layer: str
    emulated_batch: int
    joules: float  # of one call
    # The rest is for course files.
    precision: str
    notes: list[str]
    op_time_us: float | None
    layer_time_us: float | None
    layer_spread_us: float | None
    methods_us: list[float]


class Peer(TypedDict, total=False):
    host_to_host_us: float | None
    joules: float


class Transfer(TypedDict, total=False):
    memory: str
    allocation_us: float
    upload_us: float
    kernel_us: float
    download_us: float
    overlapped_us: float
    chunks: int


class Calibration(TypedDict):
    constants: dict[str, Positive]
    error_factor: Positive
    kernels: NotRequired[int]
    error_before: NotRequired[float]
    error_after: NotRequired[float]


class Access(TypedDict):
    array: str  # empty if its name is not known
    memory: str
    verb: str
    bytes: Annotated[int, Meta(ge=1, le=64)]
    offsets: Annotated[list[int], Meta(min_length=32, max_length=32)]  # -1 for an idle lane
    place: str
    text: str
    share: float  # of the predicted time, for the whole line


class Prediction(TypedDict, total=False):
    time_us: float
    low_us: float
    high_us: float
    limit: str
    occupancy: float
    resources_us: dict[str, float]
    counts: dict[str, Any]
    advice: list[Any]
    source: list[tuple[int, str, float]]
    accesses: list[Access]
    left_out: bool


class Counters(TypedDict, total=False):
    dram_read_bytes: float
    dram_written_bytes: float
    shared_wavefronts: float
    bank_conflicts: float
    fma_share: float
    issue_share: float
    l1_share: float
    dram_share: float
    achieved_occupancy: float
    stalls: list[tuple[str, float]]


class Part(TypedDict):
    name: str
    covers: list[str]
    variant: str
    time_us: float


class Stage(TypedDict, total=False):
    flops: float
    bytes: float
    parts: list[Part]
    kernels: list[Kernel]
    host_to_host_us: float | None
    queueing_us: float


class Inference(TypedDict, total=False):
    correct: int
    count: int
    kernels: list[Kernel]


class Training(TypedDict, total=False):
    curve: list[tuple[float, float]]  # images seen, and the error
    test_accuracy: float | None
    epochs: float
    epoch_s: float
    total_s: float
    step_us: list[tuple[float, float]]  # a step's number, and its time
    kernels: list[Kernel]


class Model(TypedDict, total=False):
    dtype: str
    layout: str
    eager_us: float | None
    peer: str
    peer_us: float
    following_us: float
    ready_s: float
    group: str
    layers: list[dict[str, Any]]
    kernels: list[Kernel]


class ProgramPart(TypedDict):
    """A program's kernel, its copies in one direction, its allocations, or the host's own work."""

    name: str
    kind: str  # kernel, copy, allocation or host
    calls: int
    time_us: float
    floor_us: float
    bytes: NotRequired[int]
    occupancy: NotRequired[float]
    limit: NotRequired[str]
    prediction: NotRequired[Prediction]  # of one launch


class Timeline(TypedDict):
    length_us: Positive
    busy: dict[str, list[float]]  # for each kind of part, the share of each equal stretch of time


class ProgramProfile(TypedDict):
    predicted: bool
    sampled: bool
    run: str  # a command, or else the executable's arguments
    is_command: bool
    args: NotRequired[list[str]]
    build: NotRequired[str]
    sources: NotRequired[list[str]]  # these two are relative to the program's path
    includes: NotRequired[list[str]]
    timeout_s: NotRequired[float | None]
    parts: list[ProgramPart]
    timeline: Timeline | None
    advice: list[str]
    faults: list[str]
    notes: list[str]
    exit_status: int
    output: str


DETAILS: dict[str, type] = {
    "trial": Trial,
    "final": Trial,
    "peer": Peer,
    "ceilings": Ceilings,
    "transfer": Transfer,
    "calibration": Calibration,
    "prediction": Prediction,
    "counters": Counters,
    "stage": Stage,
    "inference": Inference,
    "training": Training,
    "model": Model,
    "program": ProgramProfile,
}
_KERNEL = ("layer", "batch", "precision", "variant", "arch")
REQUIRED_FIELDS = {
    "trial": _KERNEL,
    "final": _KERNEL,
    "transfer": (*_KERNEL, "details"),
    "prediction": (*_KERNEL, "details"),
    "ceilings": ("details",),
    "model": ("details",),
    "program": ("workload", "details"),
    "calibration": ("details",),
}

"""Whether a record still speaks of the code as it is now."""

from pathlib import Path

from tuner.compile import build, nvrtc
from tuner.results.kinds import Kernel
from tuner.results.records import Record
from tuner.verdict import Rejected
from variants import Config, Operation, Problem, Source, UserError, Variant, load_variant, render
from variants.cards import Architecture
from variants.model.described import UNKNOWN


def source_hash(variant: Variant, problem: Problem, config: Config, arch: Architecture) -> str:
    """Returns "" if the configuration cannot be rendered."""
    try:
        return render(variant, problem, config, arch).digest
    except UserError:
        return ""


def binary_hash(source: Source) -> str:
    """Returns the key of the machine code, the launches and a user's reference; "" if it does not build."""
    try:
        return build(source).identity + source.problem.operation.fingerprint if nvrtc.version() else ""
    except Rejected:
        return ""


def kernel_fields(variant: Variant, problem: Problem, config: Config, arch: Architecture) -> Kernel:
    """Returns the fields by which the record of a network or a model identifies one of its kernels."""
    source = render(variant, problem, variant.in_order(config), arch)
    return Kernel(
        layer=problem.layer,
        batch=problem.batch,
        precision=problem.precision.name,
        variant=variant.name,
        path="" if variant.is_built_in else str(variant.path),
        config=dict(config),
        source_hash=source.digest,
        binary_hash=binary_hash(source),
    )


class Freshness:
    """Reads each variant once. Make a new one to see later edits."""

    def __init__(self, *known: Variant) -> None:
        """Records with the name of a known variant are held against it, wherever their file used to be."""
        self._known = {(variant.op, variant.name): variant for variant in known}
        self._loaded: dict[tuple[Operation, str], Variant | None] = {}
        self._verdicts: dict[tuple[object, ...], bool] = {}
        self._changed: set[tuple[Variant, str]] = set()  # with the hour of the trial that showed it

    def variant_of(self, record: Record) -> Variant | None:
        """Returns a record's variant, or None if it is gone or no longer loads."""
        op = record.layer.partition(":")[0]
        if (op, record.variant) in self._known:
            return self._known[op, record.variant]
        key = record.find_operation(), record.path or record.variant
        if key not in self._loaded:
            # Results that come from another machine name a folder that this one lacks.
            has_moved = record.path and not Path(record.path).exists()
            try:
                self._loaded[key] = load_variant(Path(record.path).name if has_moved else key[1], key[0])
            except UserError:
                self._loaded[key] = None
        return self._loaded[key]

    def is_fresh(self, record: Record) -> bool:
        """A network's or a model's record is fresh if all its kernels are."""
        if not record.layer:
            return all(map(self.is_fresh, record.kernels))
        variant = self.variant_of(record)
        if variant is None or not variant.offers(record.config):
            return False
        key = variant, record.problem, record.config, record.architecture, record.source_hash
        if key not in self._verdicts:
            try:
                self._verdicts[key] = self._is_the_same_code(variant, record)
            except UserError:
                self._verdicts[key] = not record.source_hash  # it could not be rendered then either
        return self._verdicts[key]

    def _is_the_same_code(self, variant: Variant, record: Record) -> bool:
        if record.problem.operation.fingerprint == UNKNOWN:
            return False
        source = render(variant, record.problem, variant.in_order(record.config), record.architecture)
        if source.digest == record.source_hash:
            return True
        # A sweep has too many trials to compile. If one has changed, treat that hour's as stale.
        edition = variant, record.created[:13]
        if not record.binary_hash or (record.kind == "trial" and edition in self._changed):
            return False
        if binary_hash(source) == record.binary_hash:
            return True
        self._changed.add(edition)
        return False

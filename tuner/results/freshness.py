"""Whether a record still speaks of the code as it is now."""

import hashlib
from contextlib import suppress
from pathlib import Path

from tuner.compile import build, nvrtc
from tuner.results.records import Record
from tuner.verdict import Rejected
from variants import Config, Problem, Source, UserError, Variant, load_variant, released, render
from variants.cards import Architecture


def source_hash(variant: Variant, problem: Problem, config: Config, arch: Architecture) -> str:
    """Empty where the configuration cannot be rendered."""
    try:
        return render(variant, problem, config, arch).digest
    except UserError:
        return ""


def binary_hash(source: Source) -> str:
    """Of the machine code and the launches. Empty where there are none."""
    try:
        return hashlib.sha256(build(source).identity.encode()).hexdigest()[:16] if nvrtc.version() else ""
    except Rejected:
        return ""


class Freshness:
    """Reads each variant once. Make a new one to see later edits."""

    def __init__(self, *known: Variant) -> None:
        """Records with the name of a known variant are held against it, wherever their file used to be."""
        self._known = {(variant.op, variant.name): variant for variant in known}
        self._loaded: dict[tuple[str, str], Variant | None] = {}
        self._verdicts: dict[tuple[object, ...], bool] = {}
        self._changed: set[tuple[Variant, str]] = set()  # with the hour of the records that showed it

    def variant_of(self, record: Record) -> Variant | None:
        """None if it is gone, or no longer loads."""
        op = record.layer.partition(":")[0]
        if (op, record.variant) in self._known:
            return self._known[op, record.variant]
        key = op, record.path or record.variant
        if key not in self._loaded:
            # Results that come from another machine name a folder that this one lacks.
            has_moved = record.path and not Path(record.path).exists()
            self._loaded[key] = None
            with suppress(UserError):
                self._loaded[key] = load_variant(Path(record.path).name if has_moved else key[1], op)
        return self._loaded[key]

    def is_fresh(self, record: Record) -> bool:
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
        what = variant, record.problem, variant.in_order(record.config), record.architecture
        source, then = render(*what), record.source_hash
        if len(then) == released.HASH_LENGTH:
            then = released.upgraded_hash(then, *what)
        if then == source.digest:
            return True
        # Compiling is slow, so one binary that differs speaks for the variant's other records of that hour.
        edition = variant, record.created[:13]
        if record.binary_hash and edition not in self._changed:
            if binary_hash(source) == record.binary_hash:
                return True
            self._changed.add(edition)
        return False

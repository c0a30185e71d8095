"""Whether a record still speaks of the code as it is now."""

from pathlib import Path

from tuner.results.records import Record
from variants import Config, Problem, UserError, Variant, load_variant, render
from variants.cards import Architecture


def source_hash(variant: Variant, problem: Problem, config: Config, arch: Architecture) -> str:
    """Empty where the configuration cannot be rendered."""
    try:
        return render(variant, problem, config, arch).digest
    except UserError:
        return ""


class Freshness:
    """Reads each variant once. Make a new one to see later edits."""

    def __init__(self, *known: Variant) -> None:
        """Records with the name of a known variant are held against it, wherever their file used to be."""
        self._known = {(variant.op, variant.name): variant for variant in known}
        self._loaded: dict[tuple[str, str], Variant | None] = {}
        self._hashes: dict[tuple[Variant, str, int, str, Config, Architecture], str] = {}

    def variant_of(self, record: Record) -> Variant | None:
        """None if it is gone, or no longer loads."""
        op = record.layer.partition(":")[0]
        if (op, record.variant) in self._known:
            return self._known[op, record.variant]
        key = op, record.path or record.variant
        if key not in self._loaded:
            # Results that come from another machine name a folder that this one lacks.
            has_moved = record.path and not Path(record.path).exists()
            try:
                self._loaded[key] = load_variant(Path(record.path).name if has_moved else key[1], op)
            except UserError:
                self._loaded[key] = None
        return self._loaded[key]

    def is_fresh(self, record: Record) -> bool:
        variant = self.variant_of(record)
        if variant is None or record.config.keys() != variant.params.keys():
            return False
        key = variant, record.layer, record.batch, record.precision, record.config, record.architecture
        if key not in self._hashes:
            config = variant.in_order(record.config)
            self._hashes[key] = source_hash(variant, record.problem, config, record.architecture)
        return self._hashes[key] == record.source_hash

"""A table of a header, read with complaints that name the file, the key and the fix."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from variants.errors import UserError, suggestion
from variants.space import Value

TOP_KEYS = (
    *("op", "idea", "parent", "include", "precision", "when", "define", "coarsening", "algorithm", "saving"),
    *("params", "derived", "workspace", "loads", "prepare", "launch"),
)
# A released header may use these as names of its own, so they are no sign of a misplaced key.
NEWER_KEYS = "supports", "dtype", "layout", "tensor_map", "host", "args", "compiler_options", "skip_host_code"
KEYS = TOP_KEYS + NEWER_KEYS
KINDS: Mapping[type, str] = {str: 'text in "quotes"', list: "a list in [brackets]", dict: "a table"}

T = TypeVar("T")


class Table:
    """A TOML table that knows where it stands."""

    def __init__(self, place: str, values: Mapping[str, Any], keys: Collection[str]) -> None:
        self.place, self.values = place, values
        for key in values:
            if key not in keys:
                fix = "Move it above the first [table]." if key in KEYS else suggestion(key, keys)
                raise self.error(key, f"is not a key here. {fix}")

    def error(self, key: str, complaint: str) -> UserError:
        return UserError(f"{self.place}: `{key}` {complaint}")

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.values.get(key, default)
        if value is None:
            raise self.error(key, f"is missing. Add it, as {KINDS[kind]}.")
        if not isinstance(value, kind):
            raise self.error(key, f"must be {KINDS[kind]}, not {value!r}.")
        return value

    def listed(self, key: str, default: list[Any] | None = None) -> list[Any]:
        """Returns the key's list. A single value counts as a list of one."""
        value = self.values.get(key)
        return [value] if isinstance(value, Value | dict) else self.get(key, list, default)

    def chosen(self, key: str, values: Collection[Any], known: Collection[str]) -> list[str]:
        for value in values:
            if not isinstance(value, str) or value not in known:
                raise self.error(key, f"cannot name {value!r}. {suggestion(str(value), known)}")
        return list(values)

    def choices(self, key: str, known: Collection[str], default: str | None = None) -> list[str]:
        return self.chosen(key, self.listed(key, []) or ([default] if default else []), known)

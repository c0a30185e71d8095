"""How a kernel is judged: compiled, validated, timed, searched and stored."""

from tuner.check import check_variants
from tuner.judge import Judge
from tuner.records import Record
from tuner.standings import Standings
from tuner.store import Store
from tuner.sweep import Plan
from tuner.verdict import Status, Verdict

__all__ = ["Judge", "Plan", "Record", "Standings", "Status", "Store", "Verdict", "check_variants"]

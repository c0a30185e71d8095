"""How a kernel is judged: compiled, validated, timed, searched and stored."""

from tuner.checking.check import check_variants
from tuner.judge import Judge
from tuner.results.records import Record
from tuner.results.standings import Standings
from tuner.results.store import Store
from tuner.sweep.schedule import Plan
from tuner.verdict import Status, Verdict

__all__ = ["Judge", "Plan", "Record", "Standings", "Status", "Store", "Verdict", "check_variants"]

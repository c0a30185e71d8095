"""Makes and maintains the records that ship. records.toml lists what is measured.

python benchmarks/record.py list                         names the manifest's entries
python benchmarks/record.py run FOLDER NAME [PATTERN]    measures one entry; run again, it resumes
python benchmarks/record.py changed [FOLDER]             lists the records whose machine code has changed,
                                                         and with FOLDER times those again
python benchmarks/record.py ship FOLDER NAME             adds FOLDER to experiments/recorded/NAME.jsonl.gz

`changed` also stores the new source hashes of all other records, which then need no compile to be fresh.
"""

import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

from recording.upkeep import changed, ship

MANIFEST = tomllib.loads(Path(__file__).with_name("records.toml").read_text())


def list_entries() -> None:
    for name, entry in MANIFEST.items():
        print(f"{name:18}{entry['about']}")


def run(folder: str, name: str, *arguments: str) -> None:
    entry = {key: value for key, value in MANIFEST[name].items() if key not in ("about", "by")}
    resolve_name(f"recording.{MANIFEST[name]['by']}")(folder, *arguments, **entry)


if __name__ == "__main__":
    commands = {"list": list_entries, "run": run, "changed": changed, "ship": ship}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])

"""Recognising the hashes of version 0.1, which covered a source's comments and spacing too.

They can only be checked against the very text of that time, so released.zip keeps its built-in files.
rewritten.toml lists those that have been rewritten since, with no change to the machine code.
"""

import hashlib
import re
import tomllib
import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from variants.cards import Architecture
from variants.header.text import read_text
from variants.header.tokens import tokens
from variants.header.variant import Variant
from variants.model.problem import Problem
from variants.source import COMPILER_OPTIONS, prelude, render
from variants.space import Config

ROOT = Path(__file__).parent.resolve()
HASH_LENGTH = 16


@cache
def released_files() -> dict[Path, str]:
    with zipfile.ZipFile(ROOT / "released.zip") as archive:
        return {ROOT / name: archive.read(name).decode() for name in archive.namelist()}


def fingerprint(text: str) -> str:
    return hashlib.sha256("\0".join(tokens(text)).encode()).hexdigest()[:HASH_LENGTH]


@cache
def _compiles_as_released(path: Path, text: str) -> bool:
    rewritten = tomllib.loads(read_text(ROOT / "rewritten.toml"))
    then = fingerprint(released_files().get(path, ""))
    return fingerprint(text) in (then, rewritten.get(path.relative_to(ROOT).as_posix()))


@cache
def _as_released(variant: Variant) -> Variant:
    body = variant.body.read_by(lambda path: released_files().get(path.resolve()) or read_text(path))
    return replace(variant, body=body)


def upgraded_hash(
    old_hash: str, variant: Variant, problem: Problem, config: Config, arch: Architecture
) -> str:
    """Today's hash of the code that had `old_hash`; empty if that was other code."""
    source = render(_as_released(variant), problem, config, arch)
    code = "\n".join(line.text for line in source.lines if line.number)
    above = prelude(variant, problem, variant.scope(problem, config, arch), re.findall(r"\w+", code))
    launches = [
        (each.kernel, each.args, each.grid, each.block, each.shared, each.constants, each.clear)
        for each in (*source.prepare, *source.launches)
    ]
    plan = repr((sorted(source.workspaces.items()), len(source.prepare), launches))
    hashed = repr(("\n".join([*above, code]).rstrip() + "\n", COMPILER_OPTIONS, plan))
    if hashlib.sha256(hashed.encode()).hexdigest()[:HASH_LENGTH] != old_hash:
        return ""
    today = render(variant, problem, config, arch)
    files = (Path(file).resolve() for file in {line.file for line in today.lines})
    built_in = (path for path in files if path.is_relative_to(ROOT))
    is_the_same = all(_compiles_as_released(path, read_text(path)) for path in built_in)
    return (today if is_the_same else source).digest

"""Expands Jinja templates. A user's runs in a process of its own, which bounds its time and memory."""

import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from subprocess import PIPE
from traceback import extract_tb

from jinja2 import FunctionLoader, Template, TemplateNotFound, TemplateSyntaxError
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream

from variants.errors import UserError
from variants.expression import Sandbox
from variants.space import Value

MOST_SECONDS, MOST_BYTES = 5, 2**29
MOST_CHARACTERS = 2**25  # of the result, the marks included

Texts = tuple[tuple[str, str], ...]  # paths, each with its text. The first is the template
Places = tuple[tuple[tuple[str, str], str], ...]  # a name and the file that includes it, with the path meant


class NeedsFile(Exception):
    """Has the name that a template includes, and the template's path. Only the caller reads files."""


class _MarkLines(Extension):
    """Writes its origin into each line of a template, so that it survives loops and conditions."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type != "data":
                yield token
                continue
            parts = enumerate(token.value.split("\n"), start=token.lineno)
            marked = "\n".join(part and f"\0{stream.filename}:{number}\0{part}" for number, part in parts)
            yield Token(token.lineno, token.type, marked)


@lru_cache(maxsize=64)
def _template(texts: Texts, places: Places) -> Template:
    def load(path: str) -> tuple[str, str, None] | None:
        return next(((text, path, None) for known, text in texts if known == path), None)

    def locate(template: str, parent: str) -> str:
        if path := dict(places).get((template, parent)):
            return path
        raise NeedsFile(template, parent)

    options = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    sandbox = Sandbox(loader=FunctionLoader(load), extensions=[_MarkLines], **options)
    sandbox.join_path = locate  # type: ignore[method-assign]
    return sandbox.get_template(texts[0][0])


def expand(texts: Texts, places: Places, scope: Mapping[str, Value]) -> str:
    """Returns the text, with `\\0file:line\\0` in each line."""
    path = texts[0][0]
    try:
        if len(expanded := _template(texts, places).render(scope)) > MOST_CHARACTERS:
            raise MemoryError
    except NeedsFile:
        raise
    except MemoryError:
        raise UserError(f"{path} expands to too much code. Leave long loops to #pragma unroll.") from None
    except TemplateSyntaxError as error:
        raise UserError(f"{error.filename}:{error.lineno}: Jinja: {error.message}") from None
    except Exception as error:  # a template can raise anything
        frames = [frame for frame in extract_tb(error.__traceback__) if frame.filename == path]
        place = f"{path}:{frames[-1].lineno}" if frames else path
        cause = f"cannot find {error}" if isinstance(error, TemplateNotFound) else error
        raise UserError(f"{place}: Jinja: {cause}.") from None
    return expanded


_lock = threading.Lock()
_processes: list[subprocess.Popen[bytes]] = []  # none, or the one that is running


def expand_within_limits(texts: Texts, places: Places, scope: Mapping[str, Value]) -> str:
    with _lock:
        process = _processes.pop() if _processes else _start()
        assert process.stdin and process.stdout
        (alarm := threading.Timer(MOST_SECONDS, process.kill)).start()
        try:
            process.stdin.write(pickle.dumps((texts, places, dict(scope))))
            process.stdin.flush()
            answer = pickle.load(process.stdout)
            _processes.append(process)
        except (EOFError, OSError, pickle.UnpicklingError):
            process.communicate()
            limits = f"{MOST_SECONDS} s and {MOST_BYTES >> 20} MiB"
            raise UserError(f"{texts[0][0]} takes too much to expand: Jinja has at most {limits}.") from None
        finally:
            alarm.cancel()
    if isinstance(answer, Exception):
        raise answer
    return str(answer)


def _start() -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-c", f"import {__name__}; {__name__}.serve()"]
    paths = os.pathsep.join([str(Path(__file__).parents[2]), *filter(None, sys.path)])
    environment = {**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen(command, env=environment, stdin=PIPE, stdout=PIPE, start_new_session=True)
    assert process.stdout
    process.stdout.read(1)  # its start is no part of a template's time
    return process


def serve() -> None:
    """Answers requests until the parent closes the pipe."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    answers = sys.stdout.buffer
    answers.write(b".")
    with suppress(EOFError, BrokenPipeError):
        while True:
            answers.flush()
            request = pickle.load(sys.stdin.buffer)
            faulthandler.dump_traceback_later(2 * MOST_SECONDS, exit=True)  # should the parent be killed
            try:
                pickle.dump(expand(*request), answers)
            except (UserError, NeedsFile) as error:
                pickle.dump(error, answers)
            faulthandler.cancel_dump_traceback_later()

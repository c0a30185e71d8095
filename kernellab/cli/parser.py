"""invoke's parser, with help and messages about kernellab's commands and not about invoke."""

import re
from inspect import getdoc
from itertools import pairwise

from invoke.exceptions import Exit, ParseError
from invoke.program import Program

USAGE_ERROR = 2
HELP_FLAGS = ("--help", "-h")
# Flags of invoke's own, which it would take after any command: one as a file to load, the other to no effect.
MISLEADING = ("config", "dry")


def with_repeated_flags(words: list[str]) -> list[str]:
    """A shell makes `--variant *.cu` into one flag and many files. Each gets a flag of its own."""
    repeated: list[str] = []
    for word in words:
        follows_variant = repeated[-2:-1] == ["--variant"] and word.lower().endswith((".cu", ".cu.j2"))
        repeated += ["--variant", word] if follows_variant and not word.startswith("-") else [word]
    return repeated


class Kernellab(Program):
    @property
    def binary(self) -> str:
        from tuner.installation import program

        return program()

    def normalize_argv(self, argv: list[str] | None) -> None:
        super().normalize_argv(argv)
        self.argv = with_repeated_flags(self.argv)
        # invoke would take the flag in `new --help` for the name of the file to write.
        if any(word in HELP_FLAGS and flag != "--args" for flag, word in pairwise(self.argv)):
            commands = [word for word in self.argv[1:] if word in self.namespace.task_names]  # type: ignore[union-attr]
            self.argv = [self.argv[0], "--help", *commands[:1]]

    def parse_tasks(self) -> None:
        """An unknown command or option is a mistake like any other, where invoke would exit with 1."""
        try:
            super().parse_tasks()
        except ParseError as error:
            command = error.context.name if error.context else None
            unknown = re.fullmatch("No idea what '(.*)' is!", str(error))
            cause = self._about(unknown[1], command) if unknown else f"{error}."
            raise self._mistake(command, cause) from None
        for task in self.tasks:
            if flags := [each.value for each in task.positional_args if each.value.startswith("--")]:
                raise self._mistake(task.name, self._about(flags[0], task.name))
        for flag in MISLEADING:
            if self.tasks and self.core_via_tasks.args[flag].raw_value:
                command = self.tasks[-1].name
                raise self._mistake(command, f"{command} has no option --{flag}.")

    def print_help(self) -> None:
        print(
            f"Usage: {self.binary} COMMAND [OPTIONS]\n\n`{self.binary} COMMAND --help` lists the options.\n"
        )
        self.list_tasks()

    def print_task_help(self, name: str) -> None:
        context = self.parser.contexts[name]
        words = [self.binary, name, *(argument.name.upper() for argument in context.positional_args)]
        print(f"Usage: {' '.join(words)} [OPTIONS]\n\n{getdoc(self.collection[name])}\n")
        if flags := context.help_tuples():
            self.print_columns([(flag.removesuffix("=STRING"), text) for flag, text in flags])

    def _about(self, word: str, command: str | None) -> str:
        from variants.errors import suggestion

        if command is None:
            return f"There is no command {word}. {suggestion(word, self.collection.task_names)}"
        if word.startswith("-"):
            return f"{command} has no option {word}. {suggestion(word, self.parser.contexts[command].flags)}"
        return (
            f"{word!r} follows no option. Put the option's name before it, and quote a value that has spaces."
        )

    def _mistake(self, command: str | None, cause: str) -> Exit:
        help_command = " ".join(filter(None, [self.binary, command, "--help"]))
        return Exit(f"{cause} See `{help_command}`.", USAGE_ERROR)

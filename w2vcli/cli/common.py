"""What every command shares: the model and quiet options, and failures without tracebacks."""

import copy
import errno
import gc
import io
import logging
import re
import signal
import sys
from collections import UserDict
from collections.abc import Callable
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

import click

from w2vcli.config.fields import format_flag
from w2vcli.config.option_hints import OPTION_EQUIVALENTS
from w2vcli.errors import Interrupted, UsageError, W2VError
from w2vcli.log import log_for_cli, log_message, redact_credentials
from w2vcli.messages import MessageLike


def combine_decorators[Function: Callable[..., Any]](
    *decorators: Callable[[Function], Function],
) -> Callable[[Function], Function]:
    """Return one decorator that applies all of `decorators`, in the order in which they would be written."""

    def apply(function: Function) -> Function:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


common_options = combine_decorators(
    click.option(
        "-m",
        "--model",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="The model directory.  [default: $W2V_MODEL, else ./w2v-model]",
    ),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress or messages."),
)


class _LazyCommands(UserDict[str, Any]):
    """Maps a name to a command. A value `module:function` is imported from this package when it is looked up."""

    def __getitem__(self, name: str) -> click.Command:
        if isinstance(command := super().__getitem__(name), str):
            module, function = command.split(":")
            return getattr(import_module(f"{__package__}.{module}"), function)
        return command


class CommandGroup(click.Group):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.commands = _LazyCommands()
        self._sections: dict[str, list[str]] = {}

    def add_section(self, title: str, commands: dict[str, str]) -> None:
        """Add `commands`, each a name and a `module:function`, which the help lists under `title`."""
        self._sections[title] = list(commands)
        self.commands.update(commands)  # type: ignore[arg-type]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in self._sections.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:{width}}", self.commands[name].get_short_help_str(formatter.width)) for name in names]
                )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a process. The first Ctrl-C cleans up; a second, or one during exit, terminates it silently."""
        if handles_sigint := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _handle_first_interrupt)
        gc.set_threshold(100_000)  # imports and readers make many objects, and next to no cycles
        try:
            return self.main(*args, **kwargs)
        finally:
            if not {"keras", "torch"} & sys.modules.keys():  # their libraries would report leaks
                gc.freeze()  # the process is ending, and need not look for garbage
            if handles_sigint:
                signal.signal(signal.SIGINT, signal.SIG_DFL)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _check_other_tools_flags(command, rest)
            _validate_repeated_options(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        ctx.with_resource(log_for_cli())
        try:
            return super().invoke(ctx)
        except Interrupted as interrupt:
            _fail(str(interrupt), 128 + interrupt.signal_number)
        except KeyboardInterrupt:
            _fail("Interrupted.", 130)
        except click.ClickException as error:
            error.show(usage := io.StringIO())
            click.echo(redact_credentials(usage.getvalue()), err=True, nl=False)
            ctx.exit(error.exit_code)
        except W2VError as error:
            _fail(t"Error: {error}", 2 if isinstance(error, UsageError) else 1)
        except MemoryError:
            _fail("Error: Out of memory. Close other programs, or use a smaller --dim or --max-vocab.", 1)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly
            _fail(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.", 1)


def _check_other_tools_flags(command: click.Command, arguments: list[str]) -> None:
    """Raise UsageError for another tool's name of an option. Parsing would read `-min-count` as `-m in-count`."""
    flags = {name for parameter in command.params for name in parameter.opts}
    for argument in takewhile("--".__ne__, arguments):
        if (match := re.match(r"--?([\w-]{2,})(?==|$)", argument)) and match[0] not in flags:
            name = match[1].replace("-", "_").lower()
            if (flag := format_flag(OPTION_EQUIVALENTS.get(name, name))) in flags:
                raise UsageError(f"There is no option {match[0]}. Here it is called {flag}.")


def _validate_repeated_options(command: click.Command, arguments: list[str]) -> None:
    """Raise UsageError if an option that takes one name, path or query has several values: click keeps only the last.

    A later number, choice or switch overrides an earlier one, as shell aliases expect.
    """
    options = [copy.copy(parameter) for parameter in command.params if isinstance(parameter, click.Option)]
    text_types = click.types.StringParamType, click.types.FuncParamType, click.Path
    single_valued = [option for option in options if isinstance(option.type, text_types) and not option.multiple]
    for option in single_valued:
        option.multiple = True
    probe = click.Command(command.name, params=[*options])
    parsed = probe.make_parser(click.Context(probe, resilient_parsing=True)).parse_args([*arguments])[0]
    for option in single_valued:
        if len(values := list(dict.fromkeys(parsed.get(option.name or "", ())))) > 1:
            # A filter may hold secrets.
            formatted = " and ".join("'{...}'" if "{" in str(value) else repr(value) for value in values[:2])
            raise UsageError(f"{option.opts[-1]} takes one value, but got {formatted}. Pass it once.")


def _handle_first_interrupt(number: int, frame: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def _fail(message: MessageLike, status: int) -> NoReturn:
    log_message(logging.ERROR, message)
    raise click.exceptions.Exit(status)

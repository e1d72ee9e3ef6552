"""Click's options, generated from the option dataclasses."""

from annotationlib import get_annotations
from dataclasses import Field
from typing import Any

import click

from w2vcli.cli.common import combine_decorators
from w2vcli.config.fields import OptionSpec, describe_option, format_flag, get_option_fields, get_value_type
from w2vcli.config.options import TrainingOptions


class _SectionedOption(click.Option):
    def __init__(self, *arguments: Any, section: str, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section


class SectionedCommand(click.Command):
    """A command whose help lists its options by option group."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(row)
        for title, rows in sorted(sections.items(), key=lambda section: section[0] == "Options"):
            with formatter.section(title):
                formatter.write_dl(rows)


def create_click_options(arguments: type) -> Any:
    """Return a decorator that adds the options of the dataclass `arguments`. An omitted option arrives as None."""
    return combine_decorators(
        *(
            _create_click_option(arguments, declaration)
            for name, declaration in get_option_fields(arguments).items()
            if name != "quiet" and not declaration.metadata["option"].python_only  # every command has --quiet already
        )
    )


def _create_click_option(arguments: type, declaration: Field[Any]) -> Any:
    spec: OptionSpec = declaration.metadata["option"]
    group = next(group for group in arguments.__mro__ if declaration.name in get_annotations(group))
    value_type, flags = get_value_type(declaration), format_flag(declaration.name)
    attributes: dict[str, Any]
    if value_type is bool:
        attributes = {"is_flag": True}
        if group is TrainingOptions or declaration.default is None:  # a preset, a stored run or detection may set it
            flags += "/" + format_flag(f"no_{declaration.name}")
    elif spec.choices:
        attributes = {"type": click.Choice(spec.choices)}
    else:
        click_type = value_type if spec.limits else str
        attributes = {"type": click_type, "metavar": spec.metavar or {int: "N", float: "X", str: "NAME"}[click_type]}
    if spec.flag_value:
        attributes |= {"is_flag": False, "flag_value": spec.flag_value}
    if spec.repeated_type:
        attributes |= {"type": spec.repeated_type, "multiple": True, "callback": lambda _, __, values: values or None}
    if not spec.flag_value:  # with any default, click would require a value
        attributes["default"] = None
    help_text = describe_option(declaration)
    return click.option(flags, cls=_SectionedOption, section=group.__doc__, help=help_text, **attributes)

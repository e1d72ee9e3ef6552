"""Option specifications, and the validation, help texts and Python signatures derived from them."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache, wraps
from inspect import Parameter, signature
from numbers import Integral, Real
from typing import Any, get_args

from w2vcli.config.option_hints import OPTION_EQUIVALENTS
from w2vcli.errors import UsageError
from w2vcli.messages import Option

Options = Mapping[str, Any]
"""The options that a user passed explicitly, by keyword. It has no None values."""


@dataclass(frozen=True)
class OptionSpec:
    help: str
    default_text: str | None = None
    """A description of a default that depends on the corpus or on other options."""
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    accepts: tuple[Callable[[Any], bool], str] | None = None
    """For a value that is no plain number, choice or name: a predicate, and a description of valid values."""
    metavar: str | None = None
    repeated_type: type | None = None
    """For a flag that may be repeated: the type of each value in the list that the command line passes on."""
    requires: str | None = None
    """Another option that this one requires."""
    engines: tuple[str, ...] = ()
    """The engines that honour a value other than the default. Empty if all do."""
    before: Any = field(default_factory=lambda: MISSING)
    """For a stored setting: its value in models that were saved before it existed."""
    python_only: bool = False
    flag_value: str | None = None
    """The value of the flag if it is passed without one."""


def define_option(default: Any, help: str, **spec: Any) -> Any:
    """Return a dataclass field for an option. `spec` holds the other fields of its `OptionSpec`."""
    return field(default=default, metadata={"option": OptionSpec(help, **spec)})


@cache
def get_option_fields(group: type) -> dict[str, Field[Any]]:
    return {declaration.name: declaration for declaration in fields(group) if declaration.metadata}


def get_value_type(declaration: Field[Any]) -> Any:
    """Return the first type of the annotation: `int` for `int | None`."""
    return (get_args(declaration.type) or [declaration.type])[0]


def format_flag(name: str) -> str:
    return Option(name).format_flag()


def describe_option(declaration: Field[Any]) -> str:
    """Return an option's help text, with the engines that honour it and its default."""
    spec: OptionSpec = declaration.metadata["option"]
    text, value_type = spec.help, get_value_type(declaration)
    if spec.repeated_type:
        text += " May be repeated."
    if spec.engines:
        text += f" For {format_flag('engine')} {' or '.join(spec.engines)}."
    if spec.default_text or (declaration.default is not None and value_type is not bool):
        text += f"  [default: {spec.default_text or format(declaration.default, 'g' if value_type is float else '')}]"
    return text


def validate_options(group: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `values` that are not None, normalised. Raises UsageError unless `group` accepts them."""
    declared = get_option_fields(group)
    if unknown := sorted(set(values) - set(declared)):
        equivalent = OPTION_EQUIVALENTS.get(unknown[0])
        hint = (
            f"Here it is called {equivalent!r}."
            if equivalent in declared
            else f"The options are {', '.join(declared)}."
        )
        raise UsageError(f"There is no option {unknown[0]!r}.", hint)
    options = {name: _validate_value(declared[name], value) for name, value in values.items() if value is not None}
    for name, value in options.items():
        required = declared[name].metadata["option"].requires
        if required and value is not False and not options.get(required):
            equivalent = OPTION_EQUIVALENTS.get(name)
            raise UsageError(
                t"{Option(name)} needs {Option(required)}.",
                t"Without it, use {Option(equivalent)}." if equivalent else "",
            )
    return options


def select_options(group: type, options: Options) -> dict[str, Any]:
    """Return the entries of `options` that `group` declares."""
    return {name: value for name, value in options.items() if name in get_option_fields(group)}


def set_signature_from[**Keywords, Result](
    group: Callable[Keywords, Any],
) -> Callable[[Callable[..., Result]], Callable[Keywords, Result]]:
    """Give a function the keywords of a dataclass of options, for editors, mypy and `help`, and validate them.

    Every keyword's default in the signature is None, which means "not given". The effective default depends on the
    corpus, the preset and the stored model, so passing the table's value would override it.
    """

    def decorate(function: Callable[..., Result]) -> Callable[Keywords, Result]:
        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Result:
            named = {name: keywords.pop(name) for name in group.__match_args__ if name in keywords}  # type: ignore[attr-defined]
            return function(*arguments, **named, **validate_options(group, keywords))

        original, options = signature(function), get_option_fields(group)
        parameters = [
            parameter for parameter in original.parameters.values() if parameter.kind < Parameter.KEYWORD_ONLY
        ]
        parameters += [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=declaration.type | None)  # type: ignore[operator]
            for name, declaration in options.items()
        ]
        call.__signature__ = original.replace(parameters=parameters)  # type: ignore[attr-defined]
        descriptions = "".join(f"\n    {name}: {describe_option(declaration)}" for name, declaration in options.items())
        call.__doc__ = f"{function.__doc__}\nKeyword arguments (None selects the default):{descriptions}\n"
        return call

    return decorate


def _validate_value(declaration: Field[Any], value: Any) -> Any:
    spec: OptionSpec = declaration.metadata["option"]
    value_type = get_value_type(declaration)
    if spec.accepts:
        is_valid, expected = spec.accepts[0](value), spec.accepts[1]
    elif spec.choices:
        is_valid, expected = value in spec.choices, "one of " + ", ".join(spec.choices)
    elif spec.limits:
        (low, high), is_integer = spec.limits, value_type is int
        expected = f"a whole number from {low} to {high:,}" if is_integer else f"a number from {low:g} to {high:g}"
        is_number = isinstance(value, Integral if is_integer else Real) and not isinstance(value, bool)
        if is_valid := is_number and low <= value <= high:
            return value_type(value)
    else:
        is_valid = isinstance(value, value_type) and value != ""
        expected = "true or false" if value_type is bool else "a name"
    if not is_valid:
        raise UsageError(t"{Option(declaration.name)} must be {expected}, not {value!r}.")
    if spec.repeated_type is str and not isinstance(value, str):  # one form, which survives a round trip in JSON
        names = list(dict.fromkeys(value))
        return names if len(names) > 1 else names[0]
    return value

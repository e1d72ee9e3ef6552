"""The help, and `docs/cli.md`, which `python -m tests.cli.test_reference` writes from it."""

import re
import shlex
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from tests.inference.models import save_vectors
from w2vcli import __version__
from w2vcli.cli import main

REFERENCE = Path(__file__).parents[2] / "docs" / "cli.md"
REGENERATE = "python -m tests.cli.test_reference"


def get_help(*command):
    return CliRunner().invoke(main, [*command, "--help"], prog_name="w2v", terminal_width=100).stdout


def build_reference():
    sections = [f"## w2v {name}\n\n```\n{get_help(name)}```\n" for name in main.commands]
    opening = f"# Command reference\n\nGenerated from `w2v --help` by `{REGENERATE}`.\n\n```\n{get_help()}```\n"
    return "\n".join([opening, *sections])


def test_the_reference_is_current():
    assert REFERENCE.read_text("utf-8") == build_reference(), f"docs/cli.md is stale: run `{REGENERATE}`"


@pytest.mark.parametrize("name", main.commands)
def test_each_command_has_examples_that_parse(name):
    examples = re.findall(rf"(?:^ +|\| )w2v {name}\b(.*)", get_help(name), re.MULTILINE)
    assert examples
    for example in examples:
        command = main.commands[name]
        command.make_parser(click.Context(command)).parse_args(shlex.split(example, comments=True))


def test_version(w2v):
    assert __version__ in w2v("--version").stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("w2v simil", ["similar", "similarity"]),
        ("w2v export x --format g", ["glove"]),
        ("w2v similar -m other 科", ["科学", "科技"]),
        ("w2v similar 科", []),
    ],
)
def test_the_shell_completes_commands_choices_and_words(line, expected):
    save_vectors(["科学", "技术", "科$(x)", "科技"], model_directory="other")
    environment = {"_W2V_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    result = CliRunner().invoke(main, prog_name="w2v", env=environment)
    assert result.stdout.split() == [f"plain,{offer}" for offer in expected]


if __name__ == "__main__":
    REFERENCE.write_text(build_reference(), "utf-8")

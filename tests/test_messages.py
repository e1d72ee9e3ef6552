import ast
import logging
import pickle
import re
from pathlib import Path

import pytest

import w2vcli
from w2vcli.errors import UsageError
from w2vcli.messages import Message, Option

PACKAGE = Path(w2vcli.__file__).parent
RECORDS = [["a", "b", "c"]] * 10


@pytest.mark.parametrize(
    ("option", "flag", "keyword"),
    [
        (Option("min_count"), "--min-count", "`min_count`"),
        (Option("force", True), "--force", "`force=True`"),
        (Option("header", False), "--no-header", "`header=False`"),
        (Option("format", "edges"), "--format edges", "`format='edges'`"),
        (Option("sample", 0), "--sample 0", "`sample=0`"),
        (Option("model"), "-m", "`model`"),
    ],
)
def test_option_is_a_flag_in_the_cli_and_a_keyword_in_python(option, flag, keyword):
    message = Message(t"Pass {option}.")
    assert (message.format_for_cli(), str(message)) == (f"Pass {flag}.", f"Pass {keyword}.")


def test_user_text_is_not_taken_for_an_option():
    message = Message(t"{'--limit {x}'!r} has {1234:,} rows.")
    assert (str(message), message.options) == ("'--limit {x}' has 1,234 rows.", [])


def test_error_keeps_its_options_when_nested_and_pickled():
    inner = UsageError(t"{[Option('walks'), Option('p')]} are unused.")
    error = pickle.loads(pickle.dumps(UsageError(t"Failed: {inner}", t"Pass {Option('format', 'edges')}.")))
    assert (error.option, str(error.hint)) == ("walks", "Pass `format='edges'`.")
    assert error.message.format_for_cli() == "Failed: --walks, --p are unused. Pass --format edges."


def test_same_error_names_a_flag_in_the_cli_and_a_keyword_in_python(w2v):
    Path("corpus.txt").write_text("a b c\n")
    assert "--min-count must be" in w2v("vocab corpus.txt --min-count 0", status=2).stderr
    with pytest.raises(UsageError, match=r"^`min_count` must be") as caught:
        w2vcli.build_vocab("corpus.txt", min_count=0)
    assert caught.value.option == "min_count"


def find_literal_flags(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    exempt = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}  # docstrings
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr | ast.TemplateStr):
            exempt.update(map(id, node.values))
            text = "".join(part.value if isinstance(part, ast.Constant) else "_" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in exempt:
            text = node.value
        else:
            continue
        for flag in re.findall(r"(?<![\w!-])(?:--[a-z][a-z-]*|(?<= )-[mno]\b)", re.sub("`[^`]*`", "", text)):
            yield f"{path.relative_to(PACKAGE)}:{node.lineno}: {flag}"


def test_messages_below_the_cli_contain_no_literal_flag():
    help_texts = PACKAGE / "config" / "options.py"
    paths = [path for path in PACKAGE.rglob("*.py") if PACKAGE / "cli" not in path.parents and path != help_texts]
    literal_flags = [flag for path in sorted(paths) for flag in find_literal_flags(path)]
    assert not literal_flags, "\n".join(literal_flags)


@pytest.fixture
def logger(monkeypatch):
    logger = logging.getLogger("w2vcli")
    monkeypatch.setattr(logger, "handlers", [])
    yield logger
    logger.setLevel(logging.NOTSET)


def test_messages_go_to_stderr_if_logging_is_not_configured(logger, capsys):
    w2vcli.build_vocab(RECORDS)
    assert "Read 10 records" in capsys.readouterr().err
    logger.setLevel(logging.WARNING)
    w2vcli.build_vocab(RECORDS)
    assert capsys.readouterr().err == ""


def test_messages_go_only_to_a_configured_handler(logger, capsys):
    records, handler = [], logging.Handler()
    handler.emit = records.append
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    w2vcli.build_vocab(RECORDS)
    assert any("Read 10 records" in record.getMessage() for record in records)
    assert capsys.readouterr().err == ""
    records.clear()
    w2vcli.build_vocab(RECORDS, quiet=True)
    assert records == []

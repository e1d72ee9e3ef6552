"""The serving distribution's dependencies suffice for queries, and any other feature names the missing package."""

import ast
import json
import pickle
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution, packages_distributions, requires
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import w2vcli
from tests.training.runs import read_model_files
from w2vcli.dependencies import DISTRIBUTIONS

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "serving.md").read_text(encoding="utf-8")
FULL, SERVING = (tomllib.loads((path / "pyproject.toml").read_text())["project"] for path in (ROOT, ROOT / "serving"))
SERVING_NAMES = {Requirement(line).name for line in SERVING["dependencies"]}
EVENT_FLAGS = "--field item --group-by user --order-by time"

# Runs each command line as on a terminal, and prints their exit statuses and output, and the imported modules.
RUNNER_SCRIPT = """
import io, json, shlex, sys
from w2vcli.cli import main

class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True

results = {}
for line in sys.argv[1:]:
    sys.stdin = io.TextIOWrapper(io.BytesIO("科学 - 数学 + 音乐\\n".encode() * 500), "utf-8")
    sys.stdout = sys.stderr = Terminal(io.BytesIO(), "utf-8", write_through=True)
    try:
        status = main.main(shlex.split(line), standalone_mode=False) or 0
        results[line] = status, sys.stdout.buffer.getvalue().decode()
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
print(json.dumps([results, list(sys.modules)]))
"""


def create_environment(directory, names):
    """Return the interpreter of a virtual environment that has links to only `names`, their dependencies and w2vcli."""
    venv.create(directory, symlinks=True)
    site_packages = next(directory.glob("lib/*/site-packages"))
    (site_packages / "w2vcli").symlink_to(ROOT / "w2vcli")
    names = list(names)
    for name in names:  # grows with each distribution's dependencies
        requirements = map(Requirement, requires(name) or ())
        names += [item.name for item in requirements if not item.marker or item.marker.evaluate()]
        for entry in {path.parts[0] for path in distribution(name).files} - {"..", "__pycache__"}:
            if not (site_packages / entry).exists():
                (site_packages / entry).symlink_to(distribution(name).locate_file(entry))
    return directory / "bin" / "python"


def run_script(python, script, *arguments):
    result = subprocess.run([python, "-I", "-c", script, *arguments], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def get_distribution_names(modules):
    owners = packages_distributions()
    return {canonicalize_name(name) for module in modules for name in owners.get(module, ())}


@pytest.fixture(scope="module")
def serving_python(tmp_path_factory):
    return create_environment(tmp_path_factory.mktemp("serving"), SERVING_NAMES)


@pytest.fixture
def example_files():
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    Path("topics.tsv").write_text("topic\ttext\n" + Path("topics.tsv").read_text("utf-8").partition("\n")[2], "utf-8")
    Path("names.txt").write_text("物理实验\n", "utf-8")
    Path("texts.txt").write_text("科学家用实验检验理论。\nこれは日本語の文章です。\n", "utf-8")


def test_the_serving_distribution_has_the_full_one_s_versions_and_command():
    assert set(SERVING["dependencies"]) < set(FULL["dependencies"])
    assert all(SERVING[key] == FULL[key] for key in ("requires-python", "scripts"))


def test_the_page_names_every_omitted_package():
    section = PAGE.split("## Other features")[1].split("\n## ")[0]
    listed = {name for cell in re.findall(r"^\|.*\| (`.*`) \|$", section, re.MULTILINE) for name in cell[1:-1].split()}
    assert listed == {Requirement(line).name for line in FULL["dependencies"]} - SERVING_NAMES


def test_every_import_is_a_declared_dependency_under_the_name_that_the_error_gives():
    modules = set()
    for path in (ROOT / "w2vcli").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
                modules |= {name.partition(".")[0] for name in names}
    modules -= {*sys.stdlib_module_names, "w2vcli", "dns"}  # pymongo requires dnspython
    imported = {name for module in modules for name in DISTRIBUTIONS.get(module, module).split()}
    assert imported - {"jax", "ray", "torch", "triton"} == {Requirement(line).name for line in FULL["dependencies"]}


@pytest.mark.usefixtures("example_files")
def test_queries_need_exactly_the_serving_dependencies(w2v, serving_python):
    w2v(f"train purchases.csv {EVENT_FLAGS} --epochs 3 -m shop")
    w2v("train borders.txt --format edges --walks 5 -m europe")
    results, modules = run_script(
        serving_python,
        RUNNER_SCRIPT,
        "train corpus.txt --user-dict names.txt --bootstrap 2",
        "train topics.tsv --field text --labels topic --pretrained w2v-model -m topics",
        "info",
        "similar 科學 物理实验室",
        "analogy 科学 科学家 音乐",
        "similarity 科学 数学",
        "outlier 科学 数学 音乐",
        "predict 科学 实验",
        "query",
        "axis --positive 科学 --negative 音乐",
        "vector 科学 --json",
        "vector --text texts.txt -o vectors.csv.gz",
        "search 科学 --in topics.tsv --field text --keep-columns topic",
        "contexts 科学 --in corpus.txt",
        "classify texts.txt --explain -m topics",
        "predict --next tea -m shop",
        "recommend borders.txt --format edges -m europe",
        "export vectors.parquet",
        "similar swedn -m europe",
    )
    status, message = results.pop("similar swedn -m europe")
    assert (status, "Sweden" in message) == (1, True)
    assert {line: output for line, (status, output) in results.items() if status or not output} == {}
    assert SERVING_NAMES - get_distribution_names(modules) == {"numba"}  # only the compiler's process imports it


@pytest.mark.usefixtures("example_files")
def test_single_word_queries_need_none_of_the_large_packages(w2v, tmp_path):
    section = PAGE.split("## A smaller image")[1].split("\n## ")[0]
    large_names = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))))
    assert large_names < SERVING_NAMES
    python = create_environment(tmp_path / "environment", SERVING_NAMES - large_names)
    w2v("train corpus.txt")
    lines = "similar 科學 物理实验", "analogy 科学 数学 音乐", "similarity 科学 数学", "predict 科学", "vector 科学"
    results, _ = run_script(python, RUNNER_SCRIPT, *lines, "search 科学 --in texts.txt")
    assert [status for status, _ in results.values()] == [0] * len(lines) + [1], results


def test_kernels_compile_on_a_new_machine(serving_python, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    script = "from w2vcli.jit import load_kernel; load_kernel('w2vcli.search.topk.sparse_kernel.push_reached_rows')"
    subprocess.run([serving_python, "-I", "-c", script], check=True)
    assert len(list(tmp_path.glob("kernels/**/*.o"))) == 1


@pytest.mark.usefixtures("example_files")
def test_another_feature_names_its_package_and_changes_no_file(w2v, serving_python):
    w2v("train corpus.txt")
    Path("news.xlsx").write_bytes(b"PK\3\4")
    initial_files, initial_model = set(Path().iterdir()), read_model_files()
    packages = {
        f"train purchases.csv {EVENT_FLAGS} --force": "duckdb",
        "train corpus.txt --engine keras": "keras tensorflow",
        "train mongodb://%2Fabsent%2Fmongod.sock/news --collection articles --force": "pymongo",
        "search 科学 --in news.xlsx --field title": "python-calamine",
        "cluster": "scikit-learn",
        "export vectors.keras": "keras tensorflow",
        "plot --loss -o loss.png": "matplotlib textalloc",
        "map -o map.html": "scikit-learn",
    }
    results, _ = run_script(serving_python, RUNNER_SCRIPT, *packages)
    for line, (status, output) in results.items():
        assert (status, re.findall(r"Run `pip install (.*)`\.$", output)) == (1, [packages[line]]), output
    assert (set(Path().iterdir()), read_model_files()) == (initial_files, initial_model)


def test_python_gets_an_import_error_that_is_also_a_w2v_error():
    with pytest.raises(w2vcli.W2VError, match="pip install absent_package") as caught:
        exec("import absent_package.module", {"__package__": "w2vcli.readers"})
    assert isinstance(caught.value, ModuleNotFoundError)
    assert pickle.loads(pickle.dumps(caught.value)).name == "absent_package"


def test_other_programs_imports_are_unaffected():
    assert find_spec("absent_package") is None
    with pytest.raises(ModuleNotFoundError, match=r"^No module named 'absent_package'$"):
        import absent_package  # noqa: F401

"""The docstrings, and the examples in the manual that are not doctests."""

import doctest
import inspect
import re
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

import fastkm
import fastkm.dask
import fastkm.plot
from fastkm._cli.arguments import make_parser

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
PROGRAMS = {"fastkm": [sys.executable, "-m", "fastkm"], "python": [sys.executable]}


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "console")])
def test_console_examples_print_documented_output(page, tmp_path):
    for script in find_code_blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", script):
            (tmp_path / name[1]).write_text(script, encoding="utf-8")

    for step in re.split(r"(?m)^\$ ", "".join(find_code_blocks(page, "console")))[1:]:
        command, _, expected = step.partition("\n")
        program, *arguments = shlex.split(command)
        process = subprocess.run(
            PROGRAMS[program] + arguments, cwd=tmp_path, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        assert doctest.OutputChecker().check_output(expected, process.stdout, doctest.ELLIPSIS), (
            command
        )


def test_faiss_examples_run():
    pytest.importorskip("faiss")
    blocks = [block for page in PAGES for block in find_code_blocks(page, "python")]
    scripts = [block for block in blocks if block.startswith("import faiss\n")]

    assert scripts
    for script in scripts:
        subprocess.run([*PROGRAMS["python"], "-c", script], check=True)


def test_shell_examples_have_valid_options():
    scripts = "".join(block for page in PAGES for block in find_code_blocks(page, "sh"))
    commands = re.findall(r"(?m)^fastkm (.*)", scripts.replace("\\\n", " "))

    assert commands
    for command in commands:
        tokens = shlex.split(command, comments=True)
        make_parser().parse_args(list(takewhile(lambda token: token[0] not in "|<>&", tokens)))


PUBLIC_NAMES = sorted(
    f"{module.__name__}.{name}"
    for module in (fastkm, fastkm.plot, fastkm.dask)
    for name in module.__all__
    if name != "__version__"
)


def test_api_reference_renders_every_public_name_once():
    assert sorted(re.findall(r"(?m)^::: (\S+)", "".join(PAGES.values()))) == PUBLIC_NAMES


def test_api_index_links_every_public_name():
    linked_names = re.findall(r"\(reference/[\w-]+\.md#([\w.]+)\)", PAGES["docs/api.md"])

    assert sorted(linked_names) == PUBLIC_NAMES


def test_source_comments_refer_to_existing_pages():
    paths = [*ROOT.glob("src/**/*.py"), *ROOT.glob("cpp/**/*.[ch]pp")]
    source = "".join(path.read_text(encoding="utf-8") for path in paths)

    assert set(re.findall(r"\bdocs/[\w/-]+\.md", source)) - PAGES.keys() == set()


INTERNAL_METHODS = {
    "Model.encode_rows",
    "Model.preprocess",
    "Stream.check_readable",
    "Stream.prefetch_chunks",
    "Stream.concatenate_arrays",
    "Stream.concatenate_labels",
}


def find_public_objects():
    """Return the public functions, classes and methods that fastkm defines, by qualified name."""
    exported = {name: getattr(fastkm, name) for name in fastkm.__all__}
    exported |= {f"plot.{name}": getattr(fastkm.plot, name) for name in fastkm.plot.__all__}
    exported["dask.KMeans"] = fastkm.dask.KMeans
    methods = {
        f"{class_name}.{name}": method
        for class_name, cls in exported.items()
        if inspect.isclass(cls)
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_")
        and (getattr(method, "__module__", "") or "").startswith("fastkm")
    }
    return {
        name: value
        for name, value in (exported | methods).items()
        if callable(value) and getattr(value, "__qualname__", name) not in INTERNAL_METHODS
    }


def parse_sections(docstring):
    """Return the text of each numpydoc section, by title."""
    _, *parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def list_parameters(value):
    if inspect.isclass(value) and issubclass(value, Warning):
        return []  # Built-in exception types have no signature.
    return [
        name for name in inspect.signature(value).parameters if name != "self" and name[0] != "_"
    ]


def has_return_value(function):
    return inspect.signature(function).return_annotation not in (None, "None")


PUBLIC_OBJECTS = find_public_objects()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_documents_parameters_and_return_value(name):
    value = PUBLIC_OBJECTS[name]
    assert value.__doc__, f"{name} has no docstring"

    sections = parse_sections(value.__doc__)
    entries = sections.get("Parameters", "") + "\n" + sections.get("Attributes", "")
    # An entry starts with an unindented line: "name : type" or "first, second".
    documented = re.findall(r"\w+", " ".join(re.findall(r"(?m)^[\w*][^:\n]*", entries)))

    assert [parameter for parameter in list_parameters(value) if parameter not in documented] == []
    if not inspect.isclass(value) and has_return_value(value):
        assert "Returns" in sections

"""Every command and Python example in the README and docs, in a short form.

A page's blocks run in order in one scratch folder, which holds configs/, examples/ and a finished run in runs/demo.
Budgets are capped by tests/tiny.toml, and by tests/tiny-WORLD.toml where there is one.

- A block whose first line is `# file: NAME`, or that follows `<!-- file: NAME -->`, is written to that file.
- A block that follows `<!-- not run: reason -->` is left out.
- A benchmark is only imported, unless the variable BENCHMARKS is set: then its `--quick` form runs.
"""

import os
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import ModuleType

import pytest

from benchmarks.__main__ import main as benchmark
from roomwise import config, job, workers
from roomwise.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/README.md"))]
BLOCK = re.compile(r"^(?:<!-- *(?P<note>.*?) *-->\n+)?```(?P<language>\w*)\n(?P<body>(?s:.*?))^```$", re.MULTILINE)
SETUP = re.compile(r"(\.venv/bin/)?(pip|make|git|dask|source|\.|pytest|cd roomwise|python3? -m (venv|pip|pytest))( |$)")
"""Commands that install, test or start services. CI and tests/app/test_install.py do the same."""
PLAIN = ("mkdir", "cp", "cat", "ls", "mv", "head")


def capped(resolve):
    def resolve_capped(layers, *more):
        found = resolve(layers, *more)
        data, caps = dict(config.leaves(found.model_dump())), []
        for path in (ROOT / "tests/tiny.toml", ROOT / f"tests/tiny-{Path(found.world.get('name', '')).name}.toml"):
            for keys, cap in config.leaves(tomllib.loads(path.read_text()) if path.is_file() else {}):
                if data[keys] > cap:
                    data[keys] = cap
                    caps.append(config.Layer(config.nest(keys, cap)))
        return resolve([*layers, *caps], *more)

    return resolve_capped


def status_of(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except SystemExit as ended:
        return ended.code or 0
    return 0


@pytest.fixture(scope="module")
def finished():
    """Copies of the runs of shipped configs by their command, since several pages begin with the same one."""
    return {}


def run_once(words, request):
    runs, out = request.getfixturevalue("finished"), words[-1]
    if (command := tuple(words)) in runs:
        shutil.copytree(runs[command], out)
        return 0
    if (status := run_roomwise(words, request)) == 0:
        runs[command] = shutil.copytree(out, request.getfixturevalue("tmp_path_factory").mktemp("kept") / "run")
    return status


def run_roomwise(words, request):
    if "--scheduler" in words:
        words[words.index("--scheduler") + 1] = request.getfixturevalue("cluster").scheduler_address
    if "--out runs/demo " in " ".join([*words, ""]) and "--resume" not in words:
        shutil.rmtree("runs/demo")
    if words[:2] == ["scenarios", "train"]:
        words += ["--steps", "1"]
    status = status_of(main, words)
    # Policies trained this briefly miss any target, and status 1 says no more than that.
    return 0 if status == 1 and words[0] in ("run", "synthesize", "certify") else status


def run_python(words, monkeypatch):
    if words[:2] == ["-m", "benchmarks"]:
        form = "--quick" if os.environ.get("BENCHMARKS") else "--help"
        return status_of(benchmark, [word for word in words[2:] if word != "--save"] + [form])
    if words[0].startswith("-"):
        return subprocess.run([sys.executable, *words]).returncode
    monkeypatch.setattr(sys, "argv", words)
    monkeypatch.syspath_prepend(Path(words[0]).parent.absolute())
    return status_of(runpy.run_path, words[0], run_name="__main__")


def run_command(line, request, monkeypatch):
    program, *words = shlex.split(line.removeprefix(".venv/bin/"), comments=True)
    if program == "roomwise":
        shipped = re.fullmatch(r"run --config configs/\S+ --out \S+", " ".join(words))
        return (run_once if shipped else run_roomwise)(words, request)
    if program in ("python", "python3"):
        return run_python(words, monkeypatch)
    if program == "cd":
        return os.chdir(words[0]) or 0
    assert program in PLAIN, f"the examples' test does not know the command {program!r}"
    return subprocess.run([program, *words]).returncode


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tiny_run, tmp_path, monkeypatch, request):
    for folder in ("configs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copytree(tiny_run, tmp_path / "runs/demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(job, "resolve", capped(job.resolve))
    monkeypatch.setattr(workers, "cores", lambda: 1)
    script = ModuleType("__main__")
    text = page.read_text()
    for block in BLOCK.finditer(text):
        note, body = block["note"] or "", block["body"]
        if named := re.match(r"file: *(\S+)", note) or re.match(r"# file: *(\S+)", body):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(body)
        elif note.startswith("not run:"):
            continue
        elif block["language"] == "python":
            padding = "\n" * text.count("\n", 0, block.start("body"))
            exec(compile(padding + body, page, "exec"), vars(script))
        elif block["language"] == "sh":
            for line in map(str.strip, body.replace("\\\n", " ").splitlines()):
                if line and not line.startswith("#") and not SETUP.match(line):
                    assert run_command(line, request, monkeypatch) == 0, line
        else:
            assert block["language"] not in ("", "bash", "shell", "console", "py"), "mark it sh, python or text"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
    sources = re.findall(r"`((?:rooms|latent|synthesis|roomwise|tests|configs|examples)/[a-z_/.\d-]*)`", prose)
    assert [source for source in sources if not (ROOT / source).exists()] == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_architecture_page_links_steps_to_real_functions():
    steps = re.findall(r"^\| \d+ \| `(\S+)` \| `(\S+)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert steps
    for file, function in steps:
        assert callable(pkgutil.resolve_name(f"{file.removesuffix('.py').replace('/', '.')}:{function}"))

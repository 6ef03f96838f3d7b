import ast
import subprocess
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx
import pytest

import roomwise
from rooms.registry import WORLDS

ROOT = Path(__file__).parents[2]
LAYERS = ["rooms", "latent", "synthesis", "roomwise"]


def imports(folder):
    """Each file under `folder` with each module that it imports, within functions too."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((str(path.relative_to(ROOT)), alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ((str(path.relative_to(ROOT)), f"{node.module}.{alias.name}") for alias in node.names)


def modules_after(code):
    program = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return set(ended.stderr.split())


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_package_imports_none_that_comes_after_it(layer):
    later = LAYERS[LAYERS.index(layer) + 1 :]
    assert [found for found in imports(layer) if found[1].split(".")[0] in later] == []


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_only_rooms_imports_a_particular_world(layer):
    worlds = tuple(place.rpartition(".")[0] + "." for place in WORLDS.values())
    found = {path for path, module in imports(layer) if f"{module}.".startswith(worlds)}
    assert found <= {"roomwise/envs.py"}  # like __init__.pyi, it only passes names on to users


@pytest.mark.parametrize("folder", ["benchmarks", "examples"])
def test_users_of_the_project_import_roomwise_alone(folder):
    assert [found for found in imports(folder) if found[1].split(".")[0] in LAYERS[:-1]] == []


def sources():
    """Each source file by its module's name."""
    paths = [path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    return {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in paths}


def test_no_source_files_import_each_other_in_a_circle():
    """Imports within functions and those for type checking count too."""
    modules, graph = sources(), nx.DiGraph()
    for module, path in modules.items():
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.Import):
                graph.add_edges_from((module, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{base}.{alias.name}" for alias in node.names]
                graph.add_edges_from((module, name if name in modules else base) for name in names)
    assert graph.subgraph(modules).number_of_edges() > len(modules)
    assert [sorted(part) for part in nx.strongly_connected_components(graph) if len(part) > 1] == []


def test_no_two_source_classes_share_a_name():
    homes = defaultdict(list)
    for module, path in sources().items():
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    assert "Controller" in homes
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_one_module_imports_stormpy():
    users = {path for layer in LAYERS for path, module in imports(layer) if module.split(".")[0] == "stormpy"}
    assert users == {"synthesis/mdp/storm.py"}


def test_help_imports_nothing_heavy():
    loaded = modules_after("from roomwise.cli import main; main(['--help'])")
    assert "typer" in loaded
    assert not loaded & {"torch", "numba", "numpy", "stormpy", "pydantic"}


def test_reading_a_map_needs_no_torch():
    assert not modules_after("import roomwise; roomwise.map()") & {"torch", "stormpy"}


def test_loading_a_controller_imports_neither_storm_nor_training(tiny_run):
    loaded = modules_after(f"import roomwise; roomwise.load({str(tiny_run)!r}).reset()")
    assert "synthesis.controller" in loaded
    assert not loaded & {
        "stormpy",
        "latent.training.schedule",
        "latent.training.loop",
        "latent.dqn.replay",
        "latent.dqn.rainbow",
    }


def test_every_public_name_exists():
    assert all(getattr(roomwise, name) is not None for name in roomwise.__all__)


def test_a_subpackage_does_not_hide_the_verb_of_its_name():
    import roomwise.report.page  # noqa: F401

    assert callable(roomwise.report)

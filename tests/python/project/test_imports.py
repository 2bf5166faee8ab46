"""The package's modules import each other in no circle, wherever in a file the imports stand."""

import ast
import graphlib

import pytest

from support import ROOT


def import_graph(folder):
    """Each module, with those that it imports. A dotted import also runs the packages on its way."""
    paths = {
        ".".join(path.relative_to(folder.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (*folder.rglob("*.py"), *folder.rglob("*.pyi"))
    }

    def targets(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        assert node.level == 0, "imports are absolute"
        return [name if (name := f"{node.module}.{alias.name}") in paths else node.module for alias in node.names]

    def imports(module):
        for target in (name for node in ast.walk(ast.parse(paths[module].read_text())) for name in targets(node)):
            yield target
            while (target := target.rpartition(".")[0]) and not f"{module}.".startswith(f"{target}."):
                yield target  # the importer's own packages have started already

    return {module: set(imports(module)) & paths.keys() for module in paths}


def test_the_package_has_no_import_circle():
    graph = import_graph(ROOT / "python/estoc")
    assert "estoc.torch._recorded_call" in graph["estoc._calls.dispatch"]  # an import inside a function
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_a_circle_through_a_function_and_a_package_is_found(tmp_path):
    (tmp_path / "top/inner").mkdir(parents=True)
    (tmp_path / "top/first.py").write_text("def late():\n    from top.inner.second import name\n")
    (tmp_path / "top/inner/__init__.py").write_text("from top import first\n")
    (tmp_path / "top/inner/second.py").write_text("name = 0\n")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(tmp_path / "top")).prepare()

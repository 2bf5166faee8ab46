"""The public names with their signatures, one in a line, as tests/api records them.

A name is public if the user manual or an example shows it in code, and so is a type that a public signature names.
Parameters, constructors, operators and enumerators are public with their owner. Every command-line flag is public.

Run this file to record new public names. A recorded line stays, even if the manual stops showing its name.
"""

import argparse
import dataclasses
import enum
import importlib
import inspect
import json
import re
import subprocess

from estoc._cli import _parser
from support import ROOT

CLANG = "clang++-19"
PROMISED_BASES = {"Error", "ValueError", "TypeError", "RuntimeError", "UserWarning", "Linear", "Conv2d"}
# Those that the manual names. It says that arch/launch.hpp brings the rest of arch/.
HEADERS = """estoc core/number arch/launch tile/gemv tile/pipeline tile/shared_tile tile/warp_mma op/conv op/conv2d
    op/gemm op/gemv host/compare host/elements host/fill host/print host/reference host/testing"""
CONTRIBUTOR_PAGES = {"architecture.md", "cost-model.md", "testing.md"}
# Programs get these classes from estoc, and do not construct them.
MADE_BY_ESTOC = {"Arguments", "Explanation", "MathInstruction", "Operation", "Value"}
# The Python lines carry no annotations, so the types that public functions return are listed here.
RETURNED_TYPES = MADE_BY_ESTOC | {"TileDescription"}


def _function(name, function):
    """A line for each parameter, so that a new keyword adds a line and changes none."""
    yield f"{name}()"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name.startswith("_"):
            continue
        bare = parameter.replace(annotation=parameter.empty)
        yield f"{name}({'keyword' if parameter.kind is parameter.KEYWORD_ONLY else position}: {bare})"


def _class(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name} has {member}" for member in kind.__members__)
        return
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:] if base.__name__ in PROMISED_BASES)
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind) if not field.name.startswith("_"))
    ours = [base for base in kind.__mro__ if base.__module__.startswith("estoc")]
    special = [] if kind.__name__ in MADE_BY_ESTOC else ["__init__"]
    for member in {member for base in ours for member in vars(base) if member[0] != "_" or member in special}:
        value = getattr(kind, member)
        yield from _function(f"{name}.{member}", value) if inspect.isroutine(value) else [f"{name}.{member}"]


def _modules(*names):
    seen = {}
    for module in map(importlib.import_module, names):
        for member in module.__all__:
            name, value = f"{module.__name__}.{member}", getattr(module, member)
            if seen.setdefault(id(value), name) != name:
                yield f"{name} is {seen[id(value)]}"
            elif inspect.isclass(value):
                yield from _class(name, value)
            else:
                yield from _function(name, value) if inspect.isfunction(value) else [name]


def python():
    return _modules("estoc", "estoc.op", "estoc.epilogue", "estoc.emulator", "estoc.swizzle", "estoc.compat")


def pytorch():
    import torch

    yield from _modules("estoc.torch")
    operators = (name for name in torch._C._dispatch_get_all_op_names() if re.match(r"estoc::[a-z]", name))
    yield from (str(torch._C._get_schema(name, "")) for name in operators)


def command_line():
    (commands,) = (action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.dest]:
                yield f"estoc {command} {flag}{' VALUE' * (action.nargs != 0 and bool(action.option_strings))}"
                yield from (f"estoc {command} {flag} {choice}" for choice in action.choices or ())
    for path in (ROOT / "src").rglob("*.[ch]pp"):
        yield from re.findall(r'environment\w*\("(ESTOC_\w+)"', path.read_text())


def _signature(node, template_parameters):
    """Template parameters appear by position, since no program depends on their names."""
    if node["kind"] == "TypeAliasDecl":
        target = re.match(r"([A-Z]\w+)<", node["type"]["qualType"])
        return f" = {target[1]}" if target else ""
    if node["kind"] not in ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "FieldDecl"):
        return ""
    positions = {name: f"${position}" for position, name in enumerate(template_parameters)}
    text = re.sub(r"\w+", lambda word: positions.get(word[0], word[0]), node["type"]["qualType"])
    defaults = sum("init" in each for each in node.get("inner", []) if each["kind"] == "ParmVarDecl")
    return f": {text}{f', {defaults} optional' * bool(defaults)}"


def _declarations(node, scope, suffix="", template_parameters=()):
    kind, name, inner = node["kind"], node.get("name", ""), node.get("inner", [])
    if (
        node.get("isImplicit")
        or name == "detail"
        or kind in ("ClassTemplateSpecializationDecl", "NamespaceAliasDecl", "UsingDecl")
    ):
        return
    if kind.endswith("TemplateDecl"):
        own = [each for each in inner if each["kind"].endswith("ParmDecl")]
        words = (each.get("type", {}).get("qualType", "class") + "=" * ("defaultArg" in each) for each in own)
        names = (*template_parameters, *(each.get("name") for each in own))
        yield from _declarations(inner[len(own)], scope, f"<{', '.join(words)}>", names)
    elif kind == "EnumDecl":
        yield from (f"{scope}{name} has {each['name']}" for each in inner if each["kind"] == "EnumConstantDecl")
    elif kind in ("NamespaceDecl", "CXXRecordDecl"):
        yield f"{scope}{name}{suffix}"
        is_public, position = node.get("tagUsed") != "class", 0
        for member in inner:
            is_public = member["access"] == "public" if member["kind"] == "AccessSpecDecl" else is_public
            is_field = member["kind"] == "FieldDecl"  # aggregate initialization depends on their order
            if is_field and "detail::" in member["type"]["qualType"]:
                continue
            if is_public:
                yield from _declarations(member, f"{scope}{name}::", f" #{position}" * is_field, template_parameters)
            position += is_field
    elif name and kind.endswith("Decl") and "parentDeclContextId" not in node:
        name = re.sub(r"(?<=\w)<.+>$", "", name)  # a template's constructor
        yield f"{scope}{name}{suffix}{_signature(node, template_parameters)}"


def cpp():
    source = "".join(f"#include <estoc/{header}.hpp>\n" for header in HEADERS.split())
    flags = ["-std=c++20", "-DESTOC_EMULATED", f"-I{ROOT}/include", "-fsyntax-only", "-w", "-xc++", "-"]
    dump = ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=estoc"]
    text = subprocess.run([CLANG, *flags, *dump], input=source, capture_output=True, text=True, check=True).stdout
    for top in json.loads("[" + text.replace("\n}\n{", "\n},{") + "]"):
        if top["kind"] == "NamespaceDecl":
            yield from _declarations(top, "")


LISTS = {lister.__name__: lister for lister in (python, pytorch, command_line, cpp)}


def documented_words():
    """The identifiers in the manual's code spans and blocks, and in the examples without their comments."""
    pages = [ROOT / "README.md", *(page for page in (ROOT / "docs").glob("*.md") if page.name not in CONTRIBUTOR_PAGES)]
    code = [span for page in pages for span in re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text())]
    code += [re.sub(r"(//|# ).*", "", path.read_text()) for path in (ROOT / "examples").glob("*.*")]
    return set(re.findall(r"\w+", " ".join(code)))


def public(lines, words):
    """The lines in which each part of the qualified name is among `words`, or is a type that such a line names."""
    words = words | RETURNED_TYPES | {"__init__", "operator"}
    kept = {line for line in lines if set(re.findall(r"\w+", re.match(r"[\w.:]+", line)[0])) <= words}
    types = {word for line in kept for word in re.findall(r"\b[A-Z]\w+", line.partition(" has ")[0])}
    return kept if types <= words else public(lines, words | types)


def path_of(name):
    return ROOT / f"tests/api/{name}.txt"


if __name__ == "__main__":
    for name, lister in LISTS.items():
        path_of(name).touch()
        lines = {*path_of(name).read_text().splitlines(), *public(set(lister()), documented_words())}
        path_of(name).write_text("".join(f"{line}\n" for line in sorted(lines)))

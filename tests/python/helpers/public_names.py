"""Every public name with its signature, one in a line, as tests/api holds them.

python tests/python/helpers/public_names.py adds the new ones there. A line is never changed or taken out.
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
MADE_BY_ESTOC = {"Arguments", "Explanation", "MathInstruction", "Operation", "Value"}


def _function(name, function):
    """A line for each parameter, so that a new keyword adds a line and changes none."""
    yield f"{name}()"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        bare = parameter.replace(annotation=parameter.empty)
        yield f"{name}({'keyword' if parameter.kind is parameter.KEYWORD_ONLY else place}: {bare})"


def _class(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{member}" for member in kind.__members__)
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


def _declarations(node, scope, parameters=""):
    kind, name = node["kind"], node.get("name", "")
    inner = node.get("inner", [])
    if (
        node.get("isImplicit")
        or name == "detail"
        or kind in ("ClassTemplateSpecializationDecl", "NamespaceAliasDecl", "UsingDecl")
    ):
        return
    if kind.endswith("TemplateDecl"):
        own = [each for each in inner if each["kind"].endswith("ParmDecl")]
        words = (each.get("type", {}).get("qualType", "class") + "=" * ("defaultArg" in each) for each in own)
        yield from _declarations(inner[len(own)], scope, f"<{', '.join(words)}>")
    elif kind in ("NamespaceDecl", "CXXRecordDecl", "EnumDecl"):
        yield f"{scope}{name}{parameters}"
        is_public, place = node.get("tagUsed") != "class", 0
        for member in inner:
            is_public = member["access"] == "public" if member["kind"] == "AccessSpecDecl" else is_public
            # Programs rely on the order of an aggregate's fields, and may on an enumerator's number.
            is_ordered = member["kind"] in ("FieldDecl", "EnumConstantDecl")
            if is_public:
                yield from _declarations(member, f"{scope}{name}::", f" #{place}" * is_ordered)
            place += is_ordered
    elif name and kind.endswith("Decl") and "parentDeclContextId" not in node:
        defaults = sum("init" in each for each in inner if each["kind"] == "ParmVarDecl")
        has_type = kind in ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "FieldDecl")
        signature = f": {node['type']['qualType']}" if has_type else ""
        yield f"{scope}{name}{parameters}{signature}{f', {defaults} optional' * bool(defaults)}"


def cpp():
    folders = ("core", "tile", "epilogue", "op", "host")
    headers = sorted(path for folder in folders for path in (ROOT / "include/estoc" / folder).glob("*.hpp"))
    source = "".join(f'#include "{path}"\n' for path in (ROOT / "include/estoc/arch/launch.hpp", *headers))
    flags = ["-std=c++20", "-DESTOC_EMULATED", f"-I{ROOT}/include", "-fsyntax-only", "-w", "-xc++", "-"]
    dump = ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=estoc"]
    text = subprocess.run([CLANG, *flags, *dump], input=source, capture_output=True, text=True, check=True).stdout
    for top in json.loads("[" + text.replace("\n}\n{", "\n},{") + "]"):
        if top["kind"] == "NamespaceDecl":
            yield from _declarations(top, "")


LISTS = {lister.__name__: lister for lister in (python, pytorch, command_line, cpp)}


def path_of(name):
    return ROOT / f"tests/api/{name}.txt"


if __name__ == "__main__":
    for name, lister in LISTS.items():
        path_of(name).touch()
        lines = {*path_of(name).read_text().splitlines(), *lister()}
        path_of(name).write_text("".join(f"{line}\n" for line in sorted(lines)))

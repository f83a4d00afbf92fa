"""Reads the source behind a reference such as `ideas:my_model`, without running any of it."""

import ast
import importlib.util
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import PathFinder
from pathlib import Path

from fx_pipeline.digest import digest

_WHOLE = "*"
_BY_ANY_NAME = re.compile(r"\b(?:globals|eval|__subclasses__|__init_subclass__)\(|\bsys\.modules\b")
"""Code that does this may use anything in its module, without naming it."""


def stan_text(path: Path, folder: Path | None = None) -> str:
    """A Stan program with its includes in place. They are relative to the program's folder."""
    root = folder or path.parent
    return re.sub(
        r'(?m)^([ \t]*)#include +["<]?([^\s">]+)[">]?',
        lambda found: found[1] + stan_text(root / found[2], root),
        path.read_text(encoding="utf-8-sig"),
    )


def file_of(module: str, folders: list[str]) -> Path | None:
    """A module's source file, if it is in one of the folders."""
    spec = None
    for part in module.split("."):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return None
        folders = list(spec.submodule_search_locations or ())
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _installed_in(package: str) -> list[str]:
    spec = None if package in sys.stdlib_module_names else importlib.util.find_spec(package)
    paths = (spec.submodule_search_locations or [spec.origin or "."]) if spec else []
    return [str(Path(path).parent) for path in paths]


def _defined(statement: ast.stmt) -> list[str]:
    """The names that a statement does nothing but define. One with other effects has none."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Import | ast.ImportFrom):
        names = [(a.asname or a.name).partition(".")[0] for a in statement.names]
        return [] if _WHOLE in names else names
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        return names if len(names) == len(targets) else []
    return []


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    """The statements that importing a module runs, with each import split by name."""
    for statement in tree.body[ast.get_docstring(tree) is not None :]:
        if isinstance(statement, ast.Import):
            yield from (ast.Import([alias]) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (
                ast.ImportFrom(statement.module, [a], statement.level) for a in statement.names
            )
        elif not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
            yield statement


def _names(*nodes: ast.AST) -> list[str]:
    return [n.id for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)]


def _needed(
    statements: list[ast.stmt], by_name: Mapping[str, list[int]], names: Iterable[str]
) -> list[ast.stmt]:
    """In order, the statements that define those names, and whatever they refer to in turn."""
    wanted, left, reached = [*names], dict(by_name), set[int]()
    while wanted:
        for i in left.pop(wanted.pop(), ()):
            reached.add(i)
            wanted += _names(statements[i])
    return [statements[i] for i in sorted(reached)]


def _imports(node: ast.AST, module: str, path: Path) -> Iterator[tuple[str, str]]:
    """Each module and name that a node may import, if it is an import in that module."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, _WHOLE) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parts = [*module.split("."), *["__init__"] * (path.stem == "__init__")]
        source = ".".join([*parts[: -node.level], *[node.module or ""] * bool(node.module)])
        for alias in node.names:
            yield from ((source, alias.name), (f"{source}.{alias.name}", _WHOLE))


class Reach:
    """All of the user's own code that a function or a class refers to, directly or not.

    That is code in the reference's package or in the code folder, and Stan files that it names.
    So a new idea in the same file, or a comment, changes nothing.

    Attributes:
        files: the modules that were reached, by name.
        named: the other files whose names that code spells out.
    """

    def __init__(self, reference: str, folder: str | None) -> None:
        module, _, name = reference.partition(":")
        self.files: dict[str, Path] = {}
        self.named: list[Path] = []
        self._package, self._beside = module.partition(".")[0], [folder] if folder else []
        self._texts: list[str] = []
        self._seen: set[tuple[str, str]] = set()
        importlib.invalidate_caches()
        self._follow(module, name.partition(".")[0])

    @property
    def digest(self) -> str:
        """Changes whenever that code does."""
        return digest(self._texts)

    def _find(self, module: str) -> Path | None:
        found = file_of(module, self._beside)
        if found is None and module.partition(".")[0] == self._package:
            return file_of(module, _installed_in(self._package))
        return found

    def _follow(self, module: str, name: str) -> None:
        if (module, name) in self._seen or (path := self._find(module)) is None:
            return
        self._seen.add((module, name))
        self.files[module] = path
        try:
            statements = [*_statements(ast.parse(path.read_bytes()))]
        except OSError, SyntaxError, ValueError:  # Importing it will say what is wrong.
            self._texts.append("unreadable")
            return
        for statement in statements:
            self._note_search_path(statement, path)
        by_name = self._index(statements, module, path)
        needed = _needed(statements, by_name, ["", name])
        if name == _WHOLE or any(_BY_ANY_NAME.search(ast.unparse(each)) for each in needed):
            needed = statements
        for statement in needed:
            self._texts.append(ast.unparse(statement))
            for node in ast.walk(statement):
                self._follow_node(node, module, path)
        for statement in statements:  # Importing a module has its effects, even if it is not used.
            for source, _ in _imports(statement, module, path):
                self._follow(source, "")

    def _note_search_path(self, statement: ast.stmt, path: Path) -> None:
        """Take a folder that the statement adds to `sys.path` as holding the user's code too."""
        if isinstance(statement, ast.Expr) and ast.unparse(statement).startswith("sys.path."):
            texts = [n.value for n in ast.walk(statement) if isinstance(n, ast.Constant)]
            places = (os.path.join(path.parent, text) for text in texts if isinstance(text, str))
            self._beside += filter(os.path.isdir, places)

    def _index(self, statements: list[ast.stmt], module: str, path: Path) -> dict[str, list[int]]:
        """The statements that bear on each name. Those under the empty name may bear on any.

        A decorator may register what it decorates, in any variable that the decorator can reach.
        """
        plain: dict[str, list[int]] = defaultdict(list)
        for i, statement in enumerate(statements):
            for defined in _defined(statement) or [""]:
                plain[defined].append(i)
        by_name = defaultdict(list, {name: [*places] for name, places in plain.items()})
        for i, statement in enumerate(statements):
            decorators = getattr(statement, "decorator_list", [])
            names = [name if name in plain else "" for name in _names(*decorators)]  # `import *`
            for used in _needed(statements, plain, names):
                if isinstance(used, ast.Import | ast.ImportFrom):
                    is_own = any(self._find(name) for name, _ in _imports(used, module, path))
                    touched = [""] * is_own
                elif isinstance(used, ast.FunctionDef):
                    touched = [used.name] * any(
                        ast.unparse(each).startswith(f"{used.name}.") for each in decorators
                    )
                else:
                    touched = _defined(used)
                for name in touched:
                    by_name[name].append(i)
        return by_name

    def _follow_node(self, node: ast.AST, module: str, path: Path) -> None:
        for source, name in _imports(node, module, path):
            self._follow(source, name)
        if isinstance(node, ast.Constant) and str(node.value).endswith(".stan"):
            try:
                self._texts.append(stan_text(path.parent / str(node.value)))
            except OSError, ValueError, RecursionError:
                self._texts.append("unreadable")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            places = (os.path.join(folder, node.value) for folder in (path.parent, os.curdir))
            self.named += map(Path, filter(os.path.isfile, places))

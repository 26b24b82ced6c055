"""Picks out the code that marks depend on, so that marking can skip a lesson's training.

It follows names, so it cannot see what passes through a file or a library's own state. Where that
could have cost a mark, `marking.py` runs the whole notebook.
"""

import ast
import re
import symtable
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

# These can use any name unseen. IPython turns `%run`, `%%time` and `?log` into the first.
_OPAQUE = re.compile(r"\b(get_ipython|exec|eval|globals|locals|vars|setattr)\(|\bimport \*")
_ALWAYS = {"mark", "exercise", "register"}  # the last gives a task the id that an exercise names


class _Statement(NamedTuple):
    cell: int
    code: str  # the cell, up to the end of this statement
    sets: set[str]
    uses: set[str]
    always: bool  # it may mark an answer, or there is no telling what it does
    stateless: bool = False  # it sets a module, a constant or a plain function


def needed_code(cells: list[str], names: Iterable[str]) -> list[str]:
    """Each cell up to its last statement that can bear on the names' marks. Many end up empty.

    A cell is cut only at its end, so that an error stops it just where it did for the student.
    """
    statements = [x for i, cell in enumerate(cells) for x in _statements(i, cell)]
    changeable = _changeable(statements)
    needed, before = set(names), -1
    while len(needed) > before:
        kept: dict[int, str] = {}
        before = len(needed)
        for x in reversed(statements):
            if x.cell in kept or x.always or needed & (x.sets | (x.uses & changeable)):
                kept.setdefault(x.cell, x.code)
                needed |= x.uses | (x.sets & changeable)
    return [kept.get(i, "") for i in range(len(cells))]


def single_statements(cells: list[str]) -> list[str]:
    """The same code with a cell for each statement, so that an error stops only that one."""
    found: list[str] = []
    for cell in cells:
        try:
            tree = ast.parse(TransformerManager().transform_cell(cell))
            found += map(ast.unparse, tree.body)
        except (SyntaxError, ValueError):
            found.append(cell)
    return found


def names_in(code: str) -> tuple[set[str], set[str]]:
    """The global names that this code sets, and those that it uses."""
    statements = _statements(0, code)
    sets = {name for x in statements for name in x.sets}
    uses = {name for x in statements for name in x.uses}
    return sets, uses


def _changeable(statements: list[_Statement]) -> set[str]:
    """The names whose mere use may change something, as `table.append(1)` does."""
    found: set[str] = set()
    while (
        more := {n for x in statements if not x.stateless or x.uses & found for n in x.sets} - found
    ):
        found |= more
    return found


def _statements(cell: int, source: str) -> list[_Statement]:
    try:
        python = TransformerManager().transform_cell(source)
        return [_statement(cell, python, node) for node in ast.parse(python).body]
    except (SyntaxError, ValueError):  # the kernel will say what is wrong
        return [_Statement(cell, source, set(), set(), always=True)]


def _statement(cell: int, python: str, node: ast.stmt) -> _Statement:
    code, text = "\n".join(python.split("\n")[: node.end_lineno]), ast.unparse(node)
    words = set(re.findall(r"\w+", text.replace("\\n", " ")))
    symbols = list(_globals(symtable.symtable(text, "cell", "exec")))
    sets = {x.get_name() for x in symbols if x.is_assigned() or x.is_imported()}
    uses = {x.get_name() for x in symbols if x.is_referenced()}
    for part in ast.walk(node):  # `np.log = ...` changes even a module
        if isinstance(part, ast.Attribute | ast.Subscript) and not isinstance(part.ctx, ast.Load):
            sets |= uses & {re.split(r"\W", ast.unparse(part))[0]}
    if _OPAQUE.search(text):
        return _Statement(cell, code, sets, words, always=True)
    marks = bool(words & _ALWAYS)
    return _Statement(cell, code, sets, uses, marks, not marks and _stateless(node, sets))


def _stateless(node: ast.stmt, sets: set[str]) -> bool:
    match node:
        case ast.FunctionDef(decorator_list=[], args=ast.arguments(defaults=[])):
            return sets == {node.name}
        case ast.Import() | ast.ImportFrom() | ast.Assign(value=ast.Constant()):
            return True
    return False


def _globals(table: symtable.SymbolTable) -> Iterator[symtable.Symbol]:
    yield from (symbol for symbol in table.get_symbols() if symbol.is_global())
    for child in table.get_children():
        yield from _globals(child)

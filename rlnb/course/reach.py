"""Follows a teacher's names, to tell which answers a statement depends on and if it can fail."""

import ast
import re
from collections.abc import Collection, Iterator

from rlnb.course.slicing import names_in

# Facts about a statement. They pass from name to name just as the answers' names do.
CAN_FAIL, CALLS_AN_ANSWER, UNITTEST = "<can fail>", "<calls an answer>", "<unittest>"

_CHECKERS = re.compile(r"assert\w*|raises|fail")  # of NumPy, TensorFlow, unittest and pytest
_BLOCKS = ast.For, ast.While, ast.If, ast.With, ast.Try


class Reach:
    """Is shown a notebook's statements in order."""

    def __init__(self, exercises: Collection[str]) -> None:
        self.exercises = set(exercises)
        self.answers = set(exercises)  # and any other name that a solution sets
        self._of = {name: {name} for name in exercises}
        self._imported: set[str] = set()

    def add_answer(self, name: str) -> None:
        self.answers.add(name)
        self._of[name] = {name}

    def follow(self, statement: ast.stmt) -> set[str]:
        """The answers and facts that it reaches, by itself or through the names that it uses."""
        sets, uses = names_in(ast.unparse(statement))
        if isinstance(statement, ast.Import | ast.ImportFrom):
            self._imported |= sets
        if isinstance(statement, _BLOCKS):  # a loop's variable owes nothing to the last loop's
            names = [x for x in ast.walk(statement) if isinstance(x, ast.Name)]
            uses -= {x.id for x in names if isinstance(x.ctx, ast.Store)}

        reached = {x for name in uses for x in self._of.get(name, ())} - {CAN_FAIL}
        if any(map(self._can_fail, _uncaught(statement))):
            reached.add(CAN_FAIL)
        if self._calls_an_answer(statement):
            reached.add(CALLS_AN_ANSWER)
        bases = statement.bases if isinstance(statement, ast.ClassDef) else []
        if any(ast.unparse(base).endswith("TestCase") for base in bases):
            reached.add(UNITTEST)
        for name in sets - self.exercises:
            self._of[name] = reached
        return reached

    def _can_fail(self, node: ast.AST) -> bool:
        match node:
            case ast.Assert(test=ast.Tuple(elts=[_, *_])):  # `assert (x, "why")` is always true
                return False
            case ast.Assert() | ast.Raise():
                return True
            case ast.Name(id=name, ctx=ast.Load()):
                return CAN_FAIL in self._of.get(name, ())
            case ast.Call(func=function, args=arguments):
                path = ast.unparse(function).split(".")
                # What a module does with an answer that it is handed cannot be seen from here.
                handed = any(ast.unparse(x) in self.answers for x in arguments)
                unseen = handed and path[0] in self._imported
                return unseen or bool(_CHECKERS.fullmatch(path[-1]))
        return False

    def _calls_an_answer(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Lambda):  # such as a mistake that is built on the reference
            return False
        if isinstance(node, ast.Call) and ast.unparse(node.func) in self.answers:
            return True
        return any(map(self._calls_an_answer, ast.iter_child_nodes(node)))


def _uncaught(node: ast.AST) -> Iterator[ast.AST]:
    """The node and its parts, but for those in a `try` that would catch a failed assert."""
    yield node
    parts = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Try) and any(map(_catches_asserts, node.handlers)):
        parts = [x for x in parts if x not in node.body]
    for part in parts:
        yield from _uncaught(part)


def _catches_asserts(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    return bool(re.search(r"\b(AssertionError|(Base)?Exception)\b", ast.unparse(handler.type)))

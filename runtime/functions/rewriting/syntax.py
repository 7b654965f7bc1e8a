"""Turns a function's statements and expressions into calls of hooks.

    if x > 0:                       def block__1():
        return y                        flow__.return_(y)
    y += table[x]                   def block__2():
                                        nonlocal y
                                        y += hooks__.indexable(table)[x]
                                    flow__.if_(x > 0, block__1, None)
                                    flow__.proceed(block__2)

New nodes take the position of what they replace, so tracebacks show the user's lines.
"""

import ast
import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from tensorlet.functions.rewriting.source import BLOCK_PREFIX

HOOKS = "hooks__"
_FLOW = "flow__"
_ITEM = "item__"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS = (ast.For, ast.While)
_JUMPS = {ast.Return: "return_", ast.Break: "break_", ast.Continue: "continue_"}
_BOUND_TO_FRAME = (ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr)
_OPERATORS = (ast.BinOp, ast.UnaryOp, ast.Compare)
_ITERATION_HELPERS = ("range", "enumerate", "zip", "reversed", "count")

_numbers = itertools.count(1)


def rewrite(function: ast.FunctionDef, has_class: bool = False) -> None:
    """`has_class` says that it is a method which may call `super()`."""
    parameters = [*function.args.posonlyargs, *function.args.args]
    expressions = _Expressions(parameters[0].arg if has_class and parameters else None)
    function.body = [expressions.visit(statement) for statement in function.body]
    nodes = list(_own_nodes(function.body))
    has_flow = any(isinstance(node, (ast.If, *_LOOPS)) for node in nodes)
    if has_flow and not any(map(_needs_real_jumps, nodes)):
        _Statements(function, nodes).rewrite()


def _own_nodes(roots: Sequence[ast.AST]) -> Iterator[Any]:
    """The nodes that belong to the scope of these, and not to one within it."""
    for node in roots:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from _own_nodes(list(ast.iter_child_nodes(node)))


def _needs_real_jumps(node: ast.AST) -> bool:
    is_cleanup = bool(getattr(node, "finalbody", None))
    return isinstance(node, ast.Yield | ast.YieldFrom) or (is_cleanup and _may_jump(node))


def _may_jump(node: ast.AST) -> bool:
    """Whether control may leave a statement other than by its end or by an exception."""
    if isinstance(node, _LOOPS):
        returns = any(isinstance(each, ast.Return) for each in _own_nodes(node.body))
        return returns or any(map(_may_jump, node.orelse))
    if isinstance(node, (ast.expr, *_SCOPES)):
        return False
    return type(node) in _JUMPS or any(map(_may_jump, ast.iter_child_nodes(node)))


def _assigned(roots: Sequence[ast.AST]) -> set[str]:
    names: set[Any] = set()
    for node in _own_nodes(roots):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        else:
            names.add(getattr(node, "name", None) or getattr(node, "rest", None))
    return names - {None}


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _call(owner: str, method: str, at: Any, *args: Any) -> Any:
    """Positioned on the first line of `at`, where Python would report a method call's last."""
    nodes = [arg if isinstance(arg, ast.AST) else ast.Constant(arg) for arg in args]
    call: Any = ast.Call(ast.Attribute(_name(owner), method, ast.Load()), nodes, [])  # type: ignore[arg-type]
    for node in (call, call.func):
        ast.copy_location(node, at)
        if at.end_lineno != at.lineno:
            node.end_lineno, node.end_col_offset = at.lineno, at.col_offset
    return call


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _delayed(expression: ast.expr, *parameters: str) -> ast.Lambda:
    return ast.copy_location(ast.Lambda(_parameters(*parameters), expression), expression)


def _unnoted(expression: Any) -> Any:
    """Without the hook that `_noting_arrays` may have put around it."""
    return expression.args[1] if getattr(expression, "is_noted", False) else expression


def _can_delay(expressions: Sequence[ast.expr]) -> bool:
    return not any(isinstance(node, _BOUND_TO_FRAME) for node in _own_nodes(expressions))


class _Expressions(ast.NodeTransformer):
    def __init__(self, instance: str | None) -> None:
        self._instance = instance

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        rewrite(node)
        return node

    def _leave(self, node: Any) -> Any:
        return node

    visit_ClassDef = visit_AsyncFunctionDef = visit_MatchValue = visit_MatchMapping = _leave

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        """A variable with an annotation could not be declared nonlocal."""
        plain = ast.Pass() if node.value is None else ast.Assign([node.target], node.value)
        return self.visit(ast.copy_location(plain, node))

    def _noting_arrays(self, node: Any) -> Any:
        """Lets tracing know which expression made an array. An operand is gone too soon to tell."""
        if isinstance(node, _OPERATORS):
            for field in ("left", "right", "operand"):
                if hasattr(node, field):
                    setattr(node, field, _unnoted(getattr(node, field)))
        noted = _call(HOOKS, "made", node, next(_numbers), node)
        noted.is_noted = True
        return noted

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self._noting_arrays(self.generic_visit(node))

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        if getattr(node.func, "id", "") == "super" and not node.args and self._instance:
            node.args = [_name("__class__"), _name(self._instance)]
        node.func = _call(HOOKS, "callee", node, node.func)
        return self._noting_arrays(node)

    def visit_Subscript(self, node: ast.Subscript, hook: str = "indexable") -> Any:
        self.generic_visit(node)
        node.value = _call(HOOKS, hook, node, node.value)
        return self._noting_arrays(node) if isinstance(node.ctx, ast.Load) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        node.value = self.visit(node.value)
        if isinstance(node.target, ast.Subscript):
            node.target = self.visit_Subscript(node.target, "updatable")
        elif any(isinstance(each, ast.Call) for each in ast.walk(node.target)):
            node.target = self.visit(node.target)
        else:
            target = copy.deepcopy(node.target)
            target.ctx = ast.Load()
            node.value = _call(HOOKS, "updating", node, self.visit(target), node.value)
            node.target = self.visit(node.target)
        return node

    def _test(self, node: ast.expr) -> Any:
        """An expression of which only the truth counts."""
        if isinstance(node, ast.BoolOp) and _can_delay(node.values[1:]):
            tests = [_call(HOOKS, "truth", each, self._test(each)) for each in node.values]
            return self._connect(node, tests)
        return _unnoted(self.visit(node))

    def _connect(self, node: ast.BoolOp, values: list[ast.expr]) -> Any:
        first, *others = values
        if not others:
            return first
        hook = "and_" if isinstance(node.op, ast.And) else "or_"
        return _call(HOOKS, hook, node, first, _delayed(self._connect(node, others)))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        self.generic_visit(node)
        return self._connect(node, node.values) if _can_delay(node.values[1:]) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _call(HOOKS, "not_", node, self._test(node.operand))
        is_literal = isinstance(node.operand, ast.Constant)
        return node if is_literal else self._noting_arrays(self.generic_visit(node))

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not _can_delay([node.body, node.orelse]):
            return self.generic_visit(node)
        ways = (_delayed(self.visit(way)) for way in (node.body, node.orelse))
        return _call(HOOKS, "choose", node, self._test(node.test), *ways)

    def visit_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) > 1 and _can_delay(node.comparators):
            links: list[ast.expr] = []
            for operator, operand in zip(node.ops, node.comparators, strict=True):
                pair = ast.copy_location(ast.Compare(_name("a"), [operator], [_name("b")]), node)
                links += _delayed(self.visit(pair), "a", "b"), _delayed(self.visit(operand))
            return _call(HOOKS, "compare", node, self.visit(node.left), *links)
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.In | ast.NotIn):
            found = _call(HOOKS, "is_in", node, node.left, node.comparators[0])
            return found if isinstance(node.ops[0], ast.In) else _call(HOOKS, "not_", node, found)
        return self._noting_arrays(node)

    def visit_If(self, node: Any) -> Any:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self._test(test)
        return node

    visit_While = visit_If

    def visit_For(self, node: ast.For) -> Any:
        iterable, node.iter = node.iter, ast.Constant(None)
        self.generic_visit(node)
        node.iter = self._iterable(iterable)
        return node

    def _iterable(self, node: Any) -> Any:
        function = getattr(node, "func", None)
        if getattr(function, "id", getattr(function, "attr", "")) not in _ITERATION_HELPERS:
            return self.visit(node)
        node.func = _call(HOOKS, "iteration_helper", node, self.visit(node.func))
        node.args = [self._iterable(arg) for arg in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Raise(self, node: ast.Raise) -> Any:
        self.generic_visit(node)
        node.exc = node.exc and _call(HOOKS, "raised", node, node.exc)
        return node

    def visit_Assert(self, node: ast.Assert) -> Any:
        message = [] if node.msg is None else [_delayed(self.visit(node.msg))]
        node.test, node.msg = _call(HOOKS, "check", node, self._test(node.test), *message), None
        return node


class _Statements:
    """Makes each block a function, and each jump a note that the rest is to be skipped."""

    def __init__(self, function: ast.FunctionDef, nodes: list[Any]) -> None:
        self._function = function
        self._globals, self._nonlocals = (
            {name for node in nodes if isinstance(node, kind) for name in node.names}
            for kind in (ast.Global, ast.Nonlocal)
        )

    def rewrite(self) -> None:
        function = self._function
        last = function.body[-1]
        own = sorted(_assigned(function.body) - self._globals - self._nonlocals)
        variables = ast.Tuple([_name(name) for name in own], ast.Load())
        flow = _call(HOOKS, "Flow", function, ast.Lambda(_parameters(), variables))
        result = ast.Return(ast.Attribute(_name(_FLOW), "result", ast.Load()))
        function.body = [
            *self._declarations(self._globals | self._nonlocals),
            *(ast.AnnAssign(ast.Name(name, ast.Store()), _name("object"), None, 1) for name in own),
            ast.Assign([ast.Name(_FLOW, ast.Store())], flow),
            *self._sequence([*function.body, ast.copy_location(ast.Return(None), last)]),
            ast.copy_location(result, last),
        ]

    def _declarations(self, names: set[str]) -> list[ast.stmt]:
        groups = ((ast.Global, names & self._globals), (ast.Nonlocal, names - self._globals))
        return [kind(sorted(group)) for kind, group in groups if group]

    def _block(self, output: list[ast.stmt], body: list[Any], at: Any, *parameters: str) -> Any:
        """Appends the definition of a block, and returns its name."""
        if not body:
            return None
        block: Any = ast.parse(f"def {BLOCK_PREFIX}{next(_numbers)}(): pass").body[0]
        block.args = _parameters(*parameters)
        block.body = self._declarations(_assigned(body)) + self._sequence(body)
        output.append(ast.copy_location(block, at))
        return _name(block.name)

    def _sequence(self, statements: list[Any]) -> list[ast.stmt]:
        output: list[ast.stmt] = []
        for index, statement in enumerate(statements):
            may_jump = _may_jump(statement)
            self._add(output, statement)
            if may_jump:
                rest = [] if type(statement) in _JUMPS else statements[index + 1 :]
                return output + self._unless_jumped(rest, statement)
        return output or [ast.Pass()]

    def _unless_jumped(self, statements: list[Any], at: Any) -> list[ast.stmt]:
        output: list[ast.stmt] = []
        if block := self._block(output, statements, at):
            output.append(ast.copy_location(ast.Expr(_call(_FLOW, "proceed", at, block)), at))
        return output

    def _add(self, output: list[ast.stmt], node: Any) -> None:
        if isinstance(node, ast.Global | ast.Nonlocal):
            return
        if type(node) in _JUMPS:
            values = [node.value] if isinstance(node, ast.Return) else []
            call = _call(_FLOW, _JUMPS[type(node)], node, *values)
        elif isinstance(node, ast.If):
            ways = [self._block(output, way, node) for way in (node.body, node.orelse)]
            call = _call(_FLOW, "if_", node, node.test, *ways)
        elif isinstance(node, ast.While):
            is_endless = isinstance(node.test, ast.Constant) and node.test.value
            test = None if is_endless else self._test_block(output, node.test)
            blocks = [self._block(output, each, node) for each in (node.body, node.orelse)]
            call = _call(_FLOW, "while_", node, test, *blocks)
        elif isinstance(node, ast.For):
            is_indexing = _is_indexing(node)
            first = ast.copy_location(ast.Assign([node.target], _name(_ITEM)), node.target)
            body = self._block(output, [first, *node.body], node, _ITEM)
            orelse = self._block(output, node.orelse, node)
            call = _call(_FLOW, "for_", node, node.iter, body, orelse, is_indexing)
        else:
            output.append(self._compound(node))
            return
        output.append(ast.copy_location(ast.Expr(call), call))

    def _test_block(self, output: list[ast.stmt], test: ast.expr) -> Any:
        name = self._block(output, [ast.copy_location(ast.Expr(test), test)], test)
        block: Any = output[-1]
        block.body[-1] = ast.copy_location(ast.Return(test), test)
        return name

    def _compound(self, node: Any) -> Any:
        """Rewrites the statements within `with`, `try` and `match`."""
        if isinstance(node, _SCOPES):
            return node
        if getattr(node, "orelse", None):
            jumps = any(map(_may_jump, node.body))
            node.orelse = (
                self._unless_jumped(node.orelse, node) if jumps else self._sequence(node.orelse)
            )
        for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for field in ("body", "finalbody"):
                if getattr(part, field, None):
                    setattr(part, field, self._sequence(getattr(part, field)))
        return node


def _is_indexing(loop: ast.For) -> bool:
    """Whether a loop's variable appears in a subscript, as in `for t in range(len(x))`."""
    targets = _assigned([loop.target])
    keys = (node.slice for node in _own_nodes(loop.body) if isinstance(node, ast.Subscript))
    return any(getattr(node, "id", None) in targets for key in keys for node in ast.walk(key))

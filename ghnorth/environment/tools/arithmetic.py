"""The evaluator of the `calculate` tool. It rejects names, calls and powers, so no code runs."""

import ast
import math
import operator
from collections.abc import Callable

from ghnorth.environment.tools.tool import Refusal

OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def evaluate_expression(expression: str) -> float:
    try:
        value = _evaluate_node(ast.parse(expression.strip(), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, MemoryError):  # MemoryError: deep nesting
        value = math.nan
    if not math.isfinite(value):
        raise Refusal("That has no value. Use numbers, + - * / and brackets, as in (34 - 29) * 2.")
    return round(value, 6)


def _evaluate_node(node: ast.expr) -> float:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate_node(operand)
        case ast.BinOp(left, op, right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](_evaluate_node(left), _evaluate_node(right))
    return math.nan

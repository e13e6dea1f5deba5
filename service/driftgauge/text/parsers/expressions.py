"""Detection of symbolic expressions, in lower-case text from `normalize_notation`."""

import re

_CONTEXT_LENGTH = 40  # characters examined on each side of a number

_FUNCTION = r"(?:sqrt|cbrt|log|ln|exp|(?:arc)?(?:sin|cos|tan))"
_COMMAND = (
    rf"\\(?:{_FUNCTION}|frac|binom|overline|bar|dot|sum|prod|int|infty|pm|mp|div|cup|cap|[lg]eq?|neq?"
    r"|[lg]t|pi|alpha|beta|gamma|delta|theta|lambda|sigma|phi|omega|[lr](?:floor|ceil))(?![a-z])"
)
_VARIABLE = r"(?<![^\W\d])(?<!['’\\])[a-zα-ω](?![^\W\d_]|['’])"
_OPERATOR = r"(?:[-−+×÷·/^±<>≤≥≠]|[<>!]=|(?<!\*)\*(?!\*))"
_UNIT_LETTERS = "cdfghjlmsvw"  # 5m is a length, and 5n is a product
_MULTIPLIER_SUFFIX = r"x [a-z]{3}|(?:(?<=\.\d)|(?<=\.\d\d))x"  # "3x faster" and "1.5x" are numbers

_BINARY_OPERATOR_PREFIX = (  # "n + "
    rf"(?:{_VARIABLE}|[\d)}}π]|\bpi|\\[a-z]+) ?(?!(?<= )\*\Z){_OPERATOR} ?[({{]?"
)
_FUNCTION_PREFIX = rf"(?:{_COMMAND}|\b{_FUNCTION}|[√∛±])(?:_\w+|\[\d\])? ?[({{]?"  # "sqrt("
_GROUP_PREFIX = rf"(?:[\^_}}]|\d, ?)\{{|\^\(|{_VARIABLE}\(|\d,"  # "^{" or "f("
_TUPLE_PREFIX = r"[(\[][^()\[\] ]+(?:[,;] ?[^()\[\] ]+)*(?<![a-z]{2})[,;] ?"  # "(1, "
_OPERAND_PREFIX = re.compile(
    rf"(?:{_BINARY_OPERATOR_PREFIX}|{_FUNCTION_PREFIX}|\b(?:square|cube) root of "
    rf"|{_GROUP_PREFIX}|{_TUPLE_PREFIX})\Z"
)
_BINARY_OPERATOR_SUFFIX = (  # " + n", but not a unit such as "/h"
    rf" ?(?!/[hsmlg]\b|-[a-z]-| ?- [ai] [a-z]{{2}}|(?<! )\* ){_OPERATOR} ?"
    rf"(?:\d|{_VARIABLE}|[(√π]|\\[a-z]|pi\b|{_FUNCTION}\b)"
)
_IMPLICIT_PRODUCT_SUFFIX = (  # "π" or "n"
    rf" ?(?:{_COMMAND}|[√∛π^]|pi\b|{_FUNCTION}\b)"
    rf"|(?![{_UNIT_LETTERS}]|{_MULTIPLIER_SUFFIX}){_VARIABLE}"
    rf"|[a-z]{{1,2}} ?[-−+] ?(?:\d|{_VARIABLE})| [xyz]\b(?! [a-z])"
)
_GROUP_SUFFIX = r"\((?![a-z]{2})|\}\{|\)[\^/]"  # "(n" or "}{"
_TUPLE_SUFFIX = r",\d|[,;] ?-?\d[-\d .,;/]*[)\]]"  # ", 2)"
_OPERAND_SUFFIX = re.compile(
    rf"{_BINARY_OPERATOR_SUFFIX}|{_IMPLICIT_PRODUCT_SUFFIX}|{_GROUP_SUFFIX}|{_TUPLE_SUFFIX}"
)
# A polynomial equation inside a sentence is a premise: "the constraint x^2 + y^2 = 3 is ...".
_POLYNOMIAL_PREFIX = re.compile(r"[xyz]\^\d[^=]*= ?\Z")
_SENTENCE_CONTINUATION = re.compile(r"\$? [a-z]{2}")
_BRACKETED_PAIR = re.compile(r"[(\[]-?\d+,\d\d?[)\]]")
# The text around a number inside an answer marker, where a lone letter is a variable.
_SYMBOLIC_PREFIX = re.compile(rf"{_COMMAND}|[-+<>≤≥√^|]|{_VARIABLE}(?![$:)]| [a-z])")
_SYMBOLIC_SUFFIX = re.compile(
    rf"\A(?:!|{_VARIABLE}|(?:[a-c]?[xyz]+|abc?|bc|mn|pq)\b)|\A (?![{_UNIT_LETTERS}])[a-z]\Z"
)
_SYMBOL = re.compile(rf"{_COMMAND}|\b{_FUNCTION}\b|\bpi\b|[√∛]|{_VARIABLE}")
_SYMBOL_ALIASES = {"√": "sqrt", "π": "pi"}
_WORD = re.compile(rf"(?<![\\a-z])(?!{_FUNCTION}\b|pi\b)[a-z]{{2,}}|[,;]")


def is_operand(text: str, start: int, end: int) -> bool:
    """Return whether the number `text[start:end]` is part of an expression, tuple or list."""
    prefix_span = max(0, start - _CONTEXT_LENGTH), start
    return bool(
        _OPERAND_PREFIX.search(text, *prefix_span)
        or (
            _POLYNOMIAL_PREFIX.search(text, *prefix_span)
            and _SENTENCE_CONTINUATION.match(text, end)
        )
        or _OPERAND_SUFFIX.match(text, end, end + _CONTEXT_LENGTH)
        or (start and _BRACKETED_PAIR.match(text, start - 1))
    )


def is_operand_in_marked_answer(answer: str, start: int, end: int) -> bool:
    """Return `is_operand` with stricter rules, for an `answer` that has no surrounding prose."""
    return bool(
        is_operand(answer, start, end)
        or _SYMBOLIC_PREFIX.search(answer[:start])
        or _SYMBOLIC_SUFFIX.search(answer[end:].rstrip(" $"))
    )


def find_math_symbols(text: str) -> set[str]:
    """Return the variables, constants and functions in `text`."""
    symbols = {_SYMBOL_ALIASES.get(symbol, symbol).lstrip("\\") for symbol in _SYMBOL.findall(text)}
    return symbols - {"frac"}


def parse_symbolic_expression(text: str) -> str | None:
    """Return `text` without spaces and delimiters if it is one symbolic expression, else None."""
    if _WORD.search(text) or not find_math_symbols(text):
        return None
    return re.sub(r"[\s$]", "", text).rstrip(".")

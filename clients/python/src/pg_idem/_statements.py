"""Finds statements that end a transaction.

The test cases, which the other packages share, are in clients/suite/transaction_control.json.
"""

import re

# A word, a string, a quoted identifier, a line comment, or the start of a block comment.
_TOKEN = re.compile(
    r"""[eE]'(?:[^'\\]+|\\.|'')*+' | (?P<word>\w[\w$]*) | '[^']*' | "[^"]*"
        | (?P<tag>\$\w*\$).*?(?P=tag) | (?P<comment>--[^\n\r]*|/\*)""",
    re.DOTALL | re.VERBOSE,
)
_COMMENT_DELIMITER = re.compile(r"/\*|\*/")
_FUNCTION_BODY = re.compile(r"\bBEGIN\s+ATOMIC\b(?:\s*|.*?;\s*)END\b", re.DOTALL | re.IGNORECASE)
_TRANSACTION_END = re.compile(
    r"""(?:^|;)\s*(COMMIT | END | ABORT | PREPARE\s+TRANSACTION
                   | ROLLBACK(?!(?:\s+(?:WORK|TRANSACTION))?\s+TO\b))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_SINGLE_QUERY = re.compile(r"\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH)\b[^;]*", re.IGNORECASE)


def _find_comment_end(sql: str, start: int) -> int:
    """Returns the index after the block comment that opens at start. Block comments nest."""
    depth = 0
    for delimiter in _COMMENT_DELIMITER.finditer(sql, start):
        depth += 1 if delimiter[0] == "/*" else -1
        if depth == 0:
            return delimiter.end()
    return len(sql)


def _strip_literals(sql: str) -> str:
    """Replaces each comment with a space, and each quoted token with a question mark."""
    parts, index = [], 0
    while token := _TOKEN.search(sql, index):
        parts += [sql[index : token.start()], token["word"] or (" " if token["comment"] else "?")]
        index = _find_comment_end(sql, token.start()) if token[0] == "/*" else token.end()
    return "".join(parts) + sql[index:]


def reject_transaction_end(sql: str, error_class: type[Exception]) -> None:
    """Raises error_class if any statement in sql would end the current transaction."""
    if _SINGLE_QUERY.fullmatch(sql):
        return
    if command := _TRANSACTION_END.search(_FUNCTION_BODY.sub("?", _strip_literals(sql))):
        raise error_class(
            f"{command[1].upper()} is not allowed in a transaction that pg_idem manages: "
            "return to commit, raise to roll back, or use a savepoint"
        )

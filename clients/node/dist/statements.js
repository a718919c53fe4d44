// Finds transaction control statements in SQL text. The test cases, which the other packages share,
// are in clients/suite/transaction_control.json.
/** A word, a string, a quoted identifier, a line comment, or the start of a block comment. */
const TOKEN = /[eE]'[^'\\]*(?:(?:\\.|'')[^'\\]*)*'|[\w\x80-\uffff][\w$\x80-\uffff]*|'[^']*'|"[^"]*"|(\$[\w\x80-\uffff]*\$).*?\1|--[^\n\r]*|\/\*/gs;
const FUNCTION_BODY = /\bBEGIN\s+ATOMIC\b(?:\s*|.*?;\s*)END\b/gis;
const TRANSACTION_END = /(?:^|;)\s*(COMMIT|END|ABORT|PREPARE\s+TRANSACTION|ROLLBACK(?!(?:\s+(?:WORK|TRANSACTION))?\s+TO\b))\b/i;
/** Matches text that is one statement, whose first word shows that it is no transaction control. */
const SINGLE_QUERY = /^\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH)\b[^;]*$/i;
/** Returns `text` with each comment replaced by a space, and each quoted token by `?`. */
export function stripLiterals(text) {
    let stripped = '';
    let index = 0;
    TOKEN.lastIndex = 0;
    for (let match = TOKEN.exec(text); match; match = TOKEN.exec(text)) {
        const [token] = match;
        const isComment = token === '/*' || token.startsWith('--');
        if (!isComment && !/^(?:[eE]?'|["$])/.test(token))
            continue;
        if (token === '/*')
            TOKEN.lastIndex = findCommentEnd(text, match.index);
        stripped += text.slice(index, match.index) + (isComment ? ' ' : '?');
        index = TOKEN.lastIndex;
    }
    return stripped + text.slice(index);
}
/** Returns the index after the block comment that opens at `start`. Block comments nest. */
function findCommentEnd(text, start) {
    const delimiter = /\/\*|\*\//g;
    let depth = 0;
    delimiter.lastIndex = start;
    for (let match = delimiter.exec(text); match; match = delimiter.exec(text)) {
        depth += match[0] === '/*' ? 1 : -1;
        if (depth === 0)
            return delimiter.lastIndex;
    }
    return text.length;
}
/** A fast test that is true of most queries, and never of transaction control. */
export const isSingleQuery = (text) => SINGLE_QUERY.test(text);
/** Throws if any statement in `text` would end the current transaction. */
export function rejectTransactionEnd(text) {
    if (isSingleQuery(text))
        return;
    const command = TRANSACTION_END.exec(stripLiterals(text).replace(FUNCTION_BODY, '?'))?.[1];
    if (command) {
        throw new Error(`${command.toUpperCase()} is not allowed in a transaction that pg-idem manages. ` +
            'Return to commit, throw to roll back, or use a savepoint.');
    }
}

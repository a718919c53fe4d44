/** Returns `text` with each comment replaced by a space, and each quoted token by `?`. */
export declare function stripLiterals(text: string): string;
/** A fast test that is true of most queries, and never of transaction control. */
export declare const isSingleQuery: (text: string) => boolean;
/** Throws if any statement in `text` would end the current transaction. */
export declare function rejectTransactionEnd(text: string): void;

/** The condition name and the HTTP status of each SQLSTATE that idem raises. */
export declare const SQLSTATES: Map<string, [condition: string, status: number]>;

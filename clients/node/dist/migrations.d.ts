/** SQL for each direction. */
export type Step = {
    up: string;
    down: string;
};
export type StateMachine = {
    transitions: Record<string, string[]>;
    initial?: string[];
    allowRepeats?: boolean;
    history?: boolean;
    action?: Action;
    /** False skips the check of the existing rows. */
    validate?: boolean;
};
/** With `log`, a violation is logged and the write passes. */
export type Action = 'raise' | 'log';
/** Without `columns`, the guard covers all of them. */
export type LostUpdateGuard = {
    columns?: string[];
    action?: Action;
};
/** `up` and `down` for node-pg-migrate. `down` undoes the steps, the last one first. */
export declare function migration(...steps: Step[]): Record<keyof Step, (pgm: Builder) => void>;
type Builder = {
    sql(text: string): unknown;
};
/** To change a state machine, give the `previous` one too, which `down` then puts back. */
export declare function stateMachine(table: string, column: string, machine: StateMachine, previous?: StateMachine): Step;
/** To change a guard, give the `previous` one too, which `down` then restores. */
export declare function lostUpdateGuard(table: string, guard?: LostUpdateGuard, previous?: LostUpdateGuard): Step;
export declare const version: (table: string, column?: string) => Step;
export declare const ledger: (table: string, keyColumns: string[]) => Step;
export declare const exclusion: (tables: string[]) => Step;
export {};

import { type Idem } from './idem.js';
/** The events of one sender about the rows of one table. */
export type Webhook<Tx> = {
    scope: string;
    table: string;
    column: string;
    /** Returns the row's state, or null or undefined if there is no row. */
    loadState(tx: Tx, subject: string): Promise<string | null | undefined>;
    /** Updates or inserts the row. */
    saveState(tx: Tx, subject: string, state: string): Promise<unknown>;
    /** Asks the sender for the current state. Called only if two events have the same sequence. */
    fetchState(subject: string): Promise<string>;
};
export type WebhookEvent = {
    key: string | number;
    subject: string | number;
    sequence: number | bigint;
    state: string;
};
export type EventOutcome = 'new' | 'tied' | 'replay' | 'stale';
/** Throws `illegal_transition`, and accepts nothing, for an event whose predecessor is missing. */
export declare function applyEvent<Tx>(idem: Idem<Tx>, webhook: Webhook<Tx>, event: WebhookEvent): Promise<EventOutcome>;

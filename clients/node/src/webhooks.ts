// Applies a sender's events to a column with a state machine, in whatever order they arrive.
import { sql, tableName } from './driver.js';
import { eventKey, type Idem } from './idem.js';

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
export async function applyEvent<Tx>(
  idem: Idem<Tx>,
  webhook: Webhook<Tx>,
  event: WebhookEvent,
): Promise<EventOutcome> {
  const [key, subject] = [eventKey(event.key), eventKey(event.subject)];

  return idem.transaction(async (tx) => {
    const [{ outcome }] = (await idem.driver.query(
      sql`SELECT idem.accept_event(${webhook.scope}::text, ${key}::text, ${subject}::text,
                                   ${String(event.sequence)}::text::bigint) AS outcome`,
      tx,
    )) as [{ outcome: EventOutcome }];
    if (outcome === 'replay' || outcome === 'stale') return outcome;

    const isTied = outcome === 'tied';
    const target = isTied ? await webhook.fetchState(subject) : event.state;
    const stored = await webhook.loadState(tx, subject);
    const steps = await idem.driver.query<{ state: string }>(
      sql`SELECT unnest(idem.plan_transitions(
            ${tableName(webhook.table)}::text::regclass, ${webhook.column}::text::name,
            ${stored}::text, ${target}::text, ${isTied}::boolean)) AS state`,
      tx,
    );
    for (const { state } of steps) await webhook.saveState(tx, subject, state);
    return outcome;
  });
}

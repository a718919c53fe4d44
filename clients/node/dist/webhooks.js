// Applies a sender's events to a column with a state machine, in whatever order they arrive.
import { sql, tableName } from './driver.js';
import { eventKey } from './idem.js';
/** Throws `illegal_transition`, and accepts nothing, for an event whose predecessor is missing. */
export async function applyEvent(idem, webhook, event) {
    const [key, subject] = [eventKey(event.key), eventKey(event.subject)];
    return idem.transaction(async (tx) => {
        const [{ outcome }] = (await idem.driver.query(sql `SELECT idem.accept_event(${webhook.scope}::text, ${key}::text, ${subject}::text,
                                   ${String(event.sequence)}::text::bigint) AS outcome`, tx));
        if (outcome === 'replay' || outcome === 'stale')
            return outcome;
        const isTied = outcome === 'tied';
        const target = isTied ? await webhook.fetchState(subject) : event.state;
        const stored = await webhook.loadState(tx, subject);
        const steps = await idem.driver.query(sql `SELECT unnest(idem.plan_transitions(
            ${tableName(webhook.table)}::text::regclass, ${webhook.column}::text::name,
            ${stored}::text, ${target}::text, ${isTied}::boolean)) AS state`, tx);
        for (const { state } of steps)
            await webhook.saveState(tx, subject, state);
        return outcome;
    });
}

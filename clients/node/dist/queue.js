// The statements that put messages on a queue.
import { json, sql } from './driver.js';
const PARAMETERS = new Map([
    ['lane', ['lane', 'text']],
    ['delay', ['delay', 'interval']],
    ['runAt', ['run_at', 'timestamptz']],
    ['maxTries', ['max_tries', 'int']],
    ['ttl', ['ttl', 'interval']],
]);
/** Passes only the options that are set, so that the defaults are the server's. */
export function buildEnqueue(queue, key, payload, options) {
    const values = [queue, key, json(payload) ?? null];
    let text = 'SELECT outcome FROM idem.enqueue($1::text, $2::text, $3::jsonb';
    for (const [option, value] of Object.entries(options)) {
        const [name, type] = PARAMETERS.get(option) ?? [];
        if (!name)
            throw new TypeError(`enqueue() has no option ${option}.`);
        if (value === undefined || value === null)
            continue;
        values.push(value instanceof Date ? value.toISOString() : String(value));
        text += `, ${name} => $${values.length}::text::${type}`;
    }
    return { text: `${text})`, values };
}
export function buildEnqueueDebounced(queue, key, payload, { delay, maxDelay }) {
    return sql `
    SELECT outcome FROM idem.enqueue_debounced(${queue}::text, ${key}::text,
      ${json(payload)}::jsonb, ${delay}::interval, ${maxDelay}::interval)`;
}

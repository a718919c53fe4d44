// The statements that put messages on a queue.
import { json, type Statement, sql } from './driver.js';

/** The options of `idem.enqueue()` in SQL, with the same defaults. */
export type EnqueueOptions = {
  /** Messages that share a lane run one at a time, in order. */
  lane?: string;
  /** An interval, such as `'5 minutes'`. Not together with `runAt`. */
  delay?: string;
  runAt?: Date | string;
  maxTries?: number;
  /** An interval: how long the key, the payload and the result are kept once the message is done. */
  ttl?: string;
};

export type DebounceOptions = {
  /** An interval, counted from the latest call. */
  delay: string;
  /** An interval, counted from the first call. */
  maxDelay?: string;
};

const PARAMETERS = new Map([
  ['lane', ['lane', 'text']],
  ['delay', ['delay', 'interval']],
  ['runAt', ['run_at', 'timestamptz']],
  ['maxTries', ['max_tries', 'int']],
  ['ttl', ['ttl', 'interval']],
]);

/** Passes only the options that are set, so that the defaults are the server's. */
export function buildEnqueue(
  queue: string,
  key: string,
  payload: unknown,
  options: EnqueueOptions,
): Statement {
  const values: unknown[] = [queue, key, json(payload) ?? null];
  let text = 'SELECT outcome FROM idem.enqueue($1::text, $2::text, $3::jsonb';
  for (const [option, value] of Object.entries(options)) {
    const [name, type] = PARAMETERS.get(option) ?? [];
    if (!name) throw new TypeError(`enqueue() has no option ${option}.`);
    if (value === undefined || value === null) continue;
    values.push(value instanceof Date ? value.toISOString() : String(value));
    text += `, ${name} => $${values.length}::text::${type}`;
  }
  return { text: `${text})`, values };
}

export function buildEnqueueDebounced(
  queue: string,
  key: string,
  payload: unknown,
  { delay, maxDelay }: DebounceOptions,
): Statement {
  return sql`
    SELECT outcome FROM idem.enqueue_debounced(${queue}::text, ${key}::text,
      ${json(payload)}::jsonb, ${delay}::interval, ${maxDelay}::interval)`;
}

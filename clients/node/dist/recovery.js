// The loop that finishes the runs of a workflow that are due.
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from './driver.js';
import { createOneCallProgram } from './outside.js';
import { Run } from './run.js';
import { createProgram, DEFAULT_LEASE } from './workflow.js';
/** Takes over each run that is due and executes it again, one at a time. */
export function recover(idem, workflow, options = {}) {
    const { name, lease = DEFAULT_LEASE } = workflow;
    const takeOver = sql `
    SELECT scope, key, attempt::text, input::text
    FROM idem.recover_workflow(${name}::text, ${lease}::interval, ${!('body' in workflow)}::boolean)`;
    return loop(options, async () => {
        const [owned] = await idem.query(takeOver);
        if (!owned)
            return false;
        const program = 'body' in workflow
            ? createProgram(workflow, owned.input)
            : createOneCallProgram(workflow, () => Promise.reject(new Error('The run has no state.')));
        const response = await new Run(idem, workflow, owned).execute(program);
        if ('cause' in response)
            (options.onError ?? console.error)(response.cause);
        return true;
    });
}
/** Repeats a step, and pauses after one that failed or found nothing to do. */
async function loop({ signal, pollMs = 200, onError = console.error }, step) {
    const terminated = new AbortController();
    const stop = () => terminated.abort();
    if (!signal)
        process.once('SIGTERM', stop).once('SIGINT', stop);
    signal ??= terminated.signal;
    try {
        while (!signal.aborted) {
            const busy = await step().catch((error) => void onError(error));
            if (!busy)
                await sleep(pollMs, undefined, { signal }).catch(() => { });
        }
    }
    finally {
        process.off('SIGTERM', stop).off('SIGINT', stop);
    }
}

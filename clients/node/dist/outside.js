// The one-call shorthand: a workflow of a transaction, an external call and a transaction.
import { Declined } from './errors.js';
import { answerOf, complete, NotKept } from './http.js';
import { isFailure, reportFailure, } from './run.js';
import { serveProgram } from './workflow.js';
/** Thrown by a route's `prepare` to roll back, when the framework has the response already. */
export class Rejected {
}
export function createOneCallProgram(outside, prepare) {
    return async (run) => {
        const state = await run.runTransaction('prepare', prepare);
        const finishFailure = async (error) => {
            const report = reportFailure(error);
            const finish = await run.prepareFinish(report, 200, report.outcome === 'not_sent');
            return run.idem.transact(async (tx, [response]) => {
                await outside.onFailure?.(tx, state, error);
                return { result: response };
            }, finish);
        };
        let live;
        let stored;
        try {
            stored = await run.callExternal('call', {
                call: (reference, signal) => outside.call(state, reference, signal),
                inquire: (reference, signal) => outside.inquire(state, reference, signal),
                maxTries: 1,
            }, (result) => {
                live = { result };
            });
        }
        catch (error) {
            if (!isFailure(error))
                throw error;
            return finishFailure(error);
        }
        const finishCall = run.finishStep('call', { outcome: 'done' });
        const ending = await run.idem.transact(async (tx, [step]) => {
            // resolve_step() may have declined the call first.
            if (step?.outcome !== 'done')
                return { result: new Declined(step?.error ?? '') };
            const response = await outside.settle(tx, state, live ? live.result : stored);
            const answer = await answerOf(response);
            return { result: { ...answer, outcome: 'done' }, last: complete(run.owner, answer) };
        }, finishCall);
        return ending instanceof Declined ? finishFailure(ending) : ending;
    };
}
/** Returns undefined if `prepare` threw Rejected. */
export async function serveOutsideCall(idem, outside, incoming, prepare) {
    const program = createOneCallProgram(outside, async (tx) => {
        const state = await prepare(tx);
        // A rejection that was returned must not be taken for the state, and charged.
        if (state instanceof Error)
            throw state;
        if (state instanceof Response)
            throw new NotKept(await answerOf(state));
        return state;
    });
    try {
        return await serveProgram(idem, outside, incoming, program);
    }
    catch (error) {
        if (error instanceof NotKept)
            return error.answer;
        if (error instanceof Rejected)
            return undefined;
        throw error;
    }
}

// The one-call shorthand: a workflow of a transaction, an external call and a transaction.
import { Declined, type NotSent } from './errors.js';
import { type Answer, answerOf, complete, type Incoming, NotKept } from './http.js';
import type { Idem } from './idem.js';
import {
  isFailure,
  type NEVER_HAPPENED,
  type Report,
  type RunResponse,
  reportFailure,
} from './run.js';
import { type Program, serveProgram, type WorkflowOptions } from './workflow.js';

/**
 * `State` is JSON that is stored before the call. It must hold all that the callbacks need, because
 * they may run in another process. `Result` is not stored, and can be anything.
 */
export interface OutsideCall<Tx, State, Result> extends Omit<WorkflowOptions, 'status'> {
  /** Throws Declined or NotSent if that is certain. After any other error the key is in doubt. */
  call(state: State, reference: string, signal: AbortSignal): Promise<Result>;
  /** Returns the result or NEVER_HAPPENED, or throws Declined. Anything else is no outcome. */
  inquire(
    state: State,
    reference: string,
    signal: AbortSignal,
  ): Promise<Result | typeof NEVER_HAPPENED>;
  /** Records a call that succeeded, in the transaction that stores its response. */
  settle(tx: Tx, state: State, result: Result): Promise<Response>;
  /** Undoes the writes of `prepare`, in the transaction that stores a decline or frees the key. */
  onFailure?(tx: Tx, state: State, error: Error): Promise<unknown>;
}

/** Thrown by a route's `prepare` to roll back, when the framework has the response already. */
export class Rejected {}

export function createOneCallProgram<Tx, State, Result>(
  outside: OutsideCall<Tx, State, Result>,
  prepare: (tx: Tx) => Promise<State>,
): Program<Tx> {
  return async (run) => {
    const state = await run.runTransaction('prepare', prepare);
    const finishFailure = async (error: Declined | NotSent) => {
      const report = reportFailure(error);
      const finish = await run.prepareFinish(report, 200, report.outcome === 'not_sent');
      return run.idem.transact<RunResponse, RunResponse>(async (tx, [response]) => {
        await outside.onFailure?.(tx, state, error);
        return { result: response as RunResponse };
      }, finish);
    };

    let live: { result: Result } | undefined;
    let stored: Result;
    try {
      stored = await run.callExternal<Result>(
        'call',
        {
          call: (reference, signal) => outside.call(state, reference, signal),
          inquire: (reference, signal) => outside.inquire(state, reference, signal),
          maxTries: 1,
        },
        (result) => {
          live = { result };
        },
      );
    } catch (error) {
      if (!isFailure(error)) throw error;
      return finishFailure(error);
    }

    const finishCall = run.finishStep('call', { outcome: 'done' });
    const ending = await run.idem.transact<RunResponse | Declined, Report>(async (tx, [step]) => {
      // resolve_step() may have declined the call first.
      if (step?.outcome !== 'done') return { result: new Declined(step?.error ?? '') };
      const response = await outside.settle(tx, state, live ? live.result : stored);
      const answer = await answerOf(response);
      return { result: { ...answer, outcome: 'done' }, last: complete(run.owner, answer) };
    }, finishCall);
    return ending instanceof Declined ? finishFailure(ending) : ending;
  };
}

/** Returns undefined if `prepare` threw Rejected. */
export async function serveOutsideCall<Tx, State, Result>(
  idem: Idem<Tx>,
  outside: OutsideCall<Tx, State, Result>,
  incoming: Incoming,
  prepare: (tx: Tx) => Promise<State | Response>,
): Promise<Answer | undefined> {
  const program = createOneCallProgram(outside, async (tx) => {
    const state = await prepare(tx);
    // A rejection that was returned must not be taken for the state, and charged.
    if (state instanceof Error) throw state;
    if (state instanceof Response) throw new NotKept(await answerOf(state));
    return state;
  });
  try {
    return await serveProgram(idem, outside, incoming, program);
  } catch (error) {
    if (error instanceof NotKept) return error.answer;
    if (error instanceof Rejected) return undefined;
    throw error;
  }
}

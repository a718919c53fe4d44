import type { Idem } from './idem.js';
import { type OutsideCall } from './outside.js';
import { type Workflow } from './workflow.js';
export type RecoveryOptions = {
    /** Stops the loop once it has finished its current run. By default, SIGTERM and SIGINT do. */
    signal?: AbortSignal;
    /** Milliseconds between polls while no run is due: 200 by default. */
    pollMs?: number;
    /** Is given each error, after which the loop continues. By default, `console.error`. */
    onError?: (error: unknown) => void;
};
/** Takes over each run that is due and executes it again, one at a time. */
export declare function recover<Tx, Input, Output>(idem: Idem<Tx>, workflow: Workflow<Tx, Input, Output> | OutsideCall<Tx, Input, Output>, options?: RecoveryOptions): Promise<void>;

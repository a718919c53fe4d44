export { Declined, HttpError, IdemError, NotSent, Postponed } from './errors.js';
export { Idem } from './idem.js';
export { recover } from './recovery.js';
export { NEVER_HAPPENED } from './run.js';
export { applyEvent } from './webhooks.js';
export { work, } from './worker.js';
export { defineWorkflow, WorkflowError } from './workflow.js';

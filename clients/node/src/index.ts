export { Declined, HttpError, IdemError, NotSent, Postponed } from './errors.js';
export type { KeyOptions, Options, RouteOptions } from './http.js';
export { Idem } from './idem.js';
export type { OutsideCall } from './outside.js';
export type { DebounceOptions, EnqueueOptions } from './queue.js';
export { type RecoveryOptions, recover } from './recovery.js';
export { type ExternalCall, NEVER_HAPPENED, type WorkflowContext } from './run.js';
export { applyEvent, type EventOutcome, type Webhook, type WebhookEvent } from './webhooks.js';
export {
  type Consumer,
  type DeadMessage,
  type Message,
  type WorkerOptions,
  work,
} from './worker.js';
export { defineWorkflow, type Workflow, WorkflowError, type WorkflowOptions } from './workflow.js';

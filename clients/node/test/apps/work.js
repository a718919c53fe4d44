// The suite's worker. clients/suite/README.md describes WORKER_OPTIONS and the payloads' actions.
import { once } from 'node:events';
import { Postponed, work } from 'pg-idem';
import { charges } from './charges.js';
import { disconnect, idem } from './shop.js';

const options = JSON.parse(process.env.WORKER_OPTIONS ?? '{}');
const { concurrency, poll = 0.1, lease = 60, timeout = 600, settle = true } = options;

const consumer = {
  ...charges,
  lease: `${lease} s`,
  timeout: `${timeout} s`,
  async deliver(message) {
    if (message.payload.action === 'postpone') throw new Postponed('1 hour');
    if (message.payload.action === 'await_abort') await once(message.signal, 'abort');
    await charges.deliver(message);
  },
  settle: settle ? charges.settle : undefined,
};
await work(idem, consumer, { concurrency, pollMs: poll * 1000 });
await disconnect();

import { ledger, migration, stateMachine, version } from 'pg-idem/migrations';

export const { up, down } = migration(
  stateMachine('invoices', 'status', {
    initial: ['open'],
    transitions: { open: ['billed', 'cancelled'], billed: ['paid'] },
  }),
  version('invoices'),
  ledger('payments', ['reference']),
);

export function up(pgm) {
  pgm.createTable('orders', { id: 'id', note: { type: 'text', notNull: true } });
  pgm.createTable('invoices', {
    id: 'id',
    status: { type: 'text', notNull: true, default: 'open' },
    note: 'text',
    version: { type: 'int', notNull: true, default: 1 },
  });
  pgm.createTable('payments', { reference: 'text', amount: { type: 'int', notNull: true } });
}

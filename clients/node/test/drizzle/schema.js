import { integer, pgTable, serial, text } from 'drizzle-orm/pg-core';

export const orders = pgTable('orders', { id: serial().primaryKey(), note: text().notNull() });

export const credits = pgTable('credits', {
  id: serial().primaryKey(),
  reference: text().notNull(),
  amount: integer().notNull(),
});

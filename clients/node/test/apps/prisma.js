// The suite's writes, on Prisma.
import { prisma } from '../prisma/db.js';

export { idem } from '../prisma/db.js';

export const insertOrder = (tx, note) => tx.order.create({ data: { note } });

export const credit = (tx, { reference, amount }) =>
  tx.credit.create({ data: { reference, amount } });

export const divideByZero = (tx) => tx.$queryRaw`SELECT 1 / 0`;

export const executeSql = (tx, text) => tx.$executeRawUnsafe(text);

export const runNested = (tx, work) => tx.$transaction(work);

export const plainTransaction = (work) => prisma.$transaction(work);

export const disconnect = () => prisma.$disconnect();

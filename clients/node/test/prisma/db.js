import { PrismaPg } from '@prisma/adapter-pg';
import { fromPrisma } from 'pg-idem/prisma';
import { PrismaClient } from './generated/client.js';

export const prisma = new PrismaClient({
  adapter: new PrismaPg({ connectionString: process.env.DATABASE_URL }),
  transactionOptions: { maxWait: 30_000, timeout: 60_000 },
});
export const idem = fromPrisma(prisma);

import { drizzle } from 'drizzle-orm/node-postgres';
import pg from 'pg';
import { fromDrizzle } from 'pg-idem/drizzle';
import * as schema from './schema.js';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on('error', console.error);
export const db = drizzle(pool, { schema });
export const idem = fromDrizzle(db);

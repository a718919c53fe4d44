import pg from 'pg';
import { fromPool } from 'pg-idem/pg';

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on('error', console.error);
export const idem = fromPool(pool);

import type pg from 'pg';
import { type Driver } from './driver.js';
import { type Transaction } from './pg-connection.js';
export declare function createPoolDriver(pool: pg.Pool): Driver<Transaction>;

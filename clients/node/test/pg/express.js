import express from 'express';
import { idempotency } from 'pg-idem/express';
import { idem } from './db.js';

export const app = express().use(express.json());
const signIn = (req, _res, next) => {
  req.user = { id: req.get('User') };
  next();
};

const idempotent = idempotency(idem, { caller: (req) => req.user.id });

async function createOrder(req, res, tx) {
  const sql = 'INSERT INTO orders (note) VALUES ($1) RETURNING id';
  const { rows } = await tx.query(sql, [req.body.note]);
  await idem.enqueue(tx, 'mail', `order:${rows[0].id}`, { note: req.body.note });
  res.status(201).json(rows[0]);
}

app.post('/orders', signIn, idempotent(createOrder));

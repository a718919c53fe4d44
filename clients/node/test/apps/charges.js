import { bank, credit, insertOrder } from './shop.js';

export const charges = {
  queue: 'charges',
  async deliver({ key, payload, inDoubt }) {
    if (inDoubt && (await bank.hasCharged(key))) return;
    await bank.charge({ reference: key, amount: payload.amount });
  },
  settle: (tx, { key, payload }) => credit(tx, { reference: key, amount: payload.amount }),
  onDead: (tx, { key }) => insertOrder(tx, `review ${key}`),
};

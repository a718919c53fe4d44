import { recover } from 'pg-idem';
import { disconnect, idem, payOrder, topUp } from './shop.js';

if (process.env.RECOVER === 'pay-order') {
  await recover(idem, payOrder);
} else {
  await recover(idem, topUp);
}
await disconnect();

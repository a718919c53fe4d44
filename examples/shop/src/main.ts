import { openShop } from './shop.ts';

const { DATABASE_URL, PORT = '3000' } = process.env;
if (!DATABASE_URL) throw new Error('Set DATABASE_URL, or run ./start for a throwaway server.');

// There is no orderly shutdown, and none is needed: the shop may die at any moment.
const shop = await openShop(DATABASE_URL, Number(PORT));
console.log(`The shop is open at ${shop.url}`);

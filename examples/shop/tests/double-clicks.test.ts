// A person's double click has a gap, in which the next page can load. Playwright's dblclick() has none.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { button, customer, fillCheckout, openBrowser, PHONE, page } from './browser.ts';
import { db, fakeBank } from './harness.ts';

/**
 * Clicks a button twice, and returns the paths of the requests that changed something. A loaded
 * machine can stretch the gap into two separate clicks, and the result says whether it did.
 */
async function doubleClick(name: string, gap: number) {
  const target = button(page, name).first();
  await target.hover();
  const { x, y, width, height } = (await target.boundingBox()) ?? assert.fail();
  const click = () => page.mouse.click(x + width / 2, y + height / 2);

  const sent: string[] = [];
  page.on('request', (request) => {
    if (request.method() !== 'GET') sent.push(new URL(request.url()).pathname);
  });
  const first = page.waitForRequest((request) => request.method() !== 'GET');
  const started = Date.now();
  await Promise.all([click(), sleep(gap).then(click)]);
  const stretched = Date.now() - started >= 600;
  await first;
  await sleep(300);
  return { sent, stretched };
}

const openOrder = async () => page.goto(`/orders/${await customer.order()}`);

/** For each button, how to get to it. */
const buttons: Record<string, () => Promise<unknown>> = {
  'Buy Enamel mug': () => page.goto('/'),
  'Place order': () => fillCheckout(page),
  'Place order, by transfer': () =>
    fillCheckout(page).then(() => page.getByLabel('Bank transfer').check()),
  'Pay at the bank': openOrder,
  'Pay by direct debit': openOrder,
  'Cancel order': openOrder,
  'It has arrived': () => openOrder().then(() => button(page, 'Pay at the bank').click()),
  'Top up': () => page.goto('/wallet').then(() => page.getByLabel('Amount in euros').fill('1')),
  'Top up, declined': () =>
    page.goto('/wallet').then(() => page.getByLabel('Amount in euros').fill('600')),
  'Issue a card': () => page.goto('/wallet').then(() => page.getByLabel('Label').fill('Travel')),
  Save: () => page.goto('/profile'),
  async 'Book it'() {
    for (const reference of [crypto.randomUUID(), crypto.randomUUID()]) {
      await fakeBank.book({ reference, customer: customer.id, amount: 1, order_id: null });
    }
    await page.goto('/reconciliation');
  },
};

for (const viewport of [{ width: 1280, height: 720 }, PHONE]) {
  for (const [name, prepare] of Object.entries(buttons)) {
    test(`at ${viewport.width} px, a double click on "${name}" sends one request`, async () => {
      for (const gap of [130, 410]) {
        let result: Awaited<ReturnType<typeof doubleClick>>;
        do {
          await db.one`SELECT idem.reset_limit('new card', ${`customer:${customer.id}`})`;
          await openBrowser({ viewport });
          await prepare();
          result = await doubleClick(name.replace(/,.*/, ''), gap);
        } while (result.sent.length !== 1 && result.stretched);
        assert.equal(result.sent.length, 1, `with a gap of ${gap} ms: ${result.sent}`);
      }
    });
  }
}

test('a text field takes a click while the buttons still ignore them', async () => {
  const chromium = await page.context().newCDPSession(page);
  await chromium.send('Animation.setPlaybackRate', { playbackRate: 0 });
  await page.goto('/wallet');
  await page.getByLabel('Label').click({ force: true });
  await page.keyboard.type('Travel');
  assert.equal(await page.getByLabel('Label').inputValue(), 'Travel');
});

// With the page's clock stopped, the next page loads within the gap however slow the machine is.
test('a click that lands on the next "Book it" does nothing, without JavaScript too', async () => {
  await openBrowser({ javaScriptEnabled: false });
  await buttons['Book it']?.();
  const target = button(page, 'Book it').first();
  await target.hover();
  const before = await button(page, 'Book it').count();

  const chromium = await page.context().newCDPSession(page);
  await chromium.send('Animation.setPlaybackRate', { playbackRate: 0 });
  await Promise.all([page.waitForEvent('load'), target.click()]);
  await target.click({ force: true });
  await page.goto('/reconciliation');
  assert.equal(await button(page, 'Book it').count(), before - 1);
});

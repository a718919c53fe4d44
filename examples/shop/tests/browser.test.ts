import assert from 'node:assert/strict';
import { test } from 'node:test';
import {
  button,
  context,
  customer,
  fillCheckout,
  openBrowser,
  PHONE,
  page,
  placeOrder,
  topUp,
} from './browser.ts';
import { Customer, db, fakeBank, shop } from './harness.ts';

async function assertOneOrder() {
  assert.deepEqual(await customer.orderStates(), ['billed']);
  assert.equal((await customer.money()).balance, 3800);
}

/**
 * Clicks twice while the first answer is on its way, and returns the status of each POST.
 * The browser is given 204 instead, so it stays on the form.
 */
async function doubleClickOnSlowNetwork() {
  await button(page, 'Place order').hover();
  const box = (await button(page, 'Place order').boundingBox()) ?? assert.fail();
  const answers: number[] = [];
  await page.route('/orders', async (route) => {
    answers.push((await route.fetch({ maxRedirects: 0 })).status());
    await route.fulfill({ status: 204 });
  });
  const click = () => page.mouse.click(box.x + 10, box.y + 10);
  await Promise.all([page.waitForResponse('/orders'), click()]);
  await click();
  await page.waitForTimeout(500);
  await page.unrouteAll({ behavior: 'wait' });
  return answers;
}

test('on a slow network the button disables itself, and the second click sends nothing', async () => {
  await fillCheckout(page);
  assert.deepEqual(await doubleClickOnSlowNetwork(), [303]);
  assert.ok(await button(page, 'Place order').isDisabled());
  await assertOneOrder();
});

test('without JavaScript both clicks are sent, and leave one order', async () => {
  await openBrowser({ javaScriptEnabled: false });
  await fillCheckout(page);
  assert.deepEqual(await doubleClickOnSlowNetwork(), [303, 303]);
  await assertOneOrder();
});

test('a reload is a GET, and leaves one order', async () => {
  await fillCheckout(page);
  await placeOrder(page);
  assert.equal((await page.reload())?.request().method(), 'GET');
  await assertOneOrder();
});

test('Back and resubmit leads to the same order', async () => {
  await fillCheckout(page);
  const order = await placeOrder(page);
  await page.goBack();
  await page.getByLabel('Delivery address').fill('1 Main Street');
  assert.equal(await placeOrder(page), order);
  await assertOneOrder();
});

test('Back and reload leaves no form to resubmit', async () => {
  await fillCheckout(page);
  await placeOrder(page);
  await page.goBack();
  await page.reload();
  assert.equal(page.url(), `${shop.url}/orders`);
  await assertOneOrder();
});

test('two tabs lead to the same order', async () => {
  const other = await context.newPage();
  await fillCheckout(page);
  await fillCheckout(other);
  const [first, second] = await Promise.all([placeOrder(page), placeOrder(other)]);
  assert.equal(first, second);
  await assertOneOrder();
});

test('an order is paid at the bank, and delivered', async () => {
  await fillCheckout(page);
  await page.getByLabel('Bank transfer').check();
  await placeOrder(page);
  await button(page, 'Pay at the bank').click();
  await button(page, 'It has arrived').click();
  await page.getByText('delivered').waitFor();
  assert.deepEqual(await page.locator('.badge').allTextContents(), [
    'ordered',
    'billed',
    'delivered',
  ]);
  assert.deepEqual(await customer.money(), { charged: [5000, 1200], balance: 5000 });
});

test('an unconfirmed top-up shows in every tab, and ends without the one that sent it', async () => {
  fakeBank.faults = ['lose answer', 'none'];
  const other = await context.newPage();
  await Promise.all([page.goto('/wallet'), other.goto('/wallet')]);
  await topUp(page, '19.99');
  await other.getByText('A top-up of €19.99 is waiting').waitFor();
  await page.close();
  await other.locator('#balance', { hasText: '€69.99' }).waitFor();
  await other.getByText('is waiting').waitFor({ state: 'detached' });
  assert.deepEqual(await customer.money(), { charged: [5000, 1999], balance: 6999 });
});

test('a top-up whose answer is lost is sent again with its key', async () => {
  await page.route('/api/top-ups', (route) => route.fetch().then(() => route.abort()), {
    times: 1,
  });
  await page.goto('/wallet');
  const retry = page.waitForResponse((r) => r.headers()['idempotent-replayed'] === 'true');
  await topUp(page, '10');
  await retry;
  assert.deepEqual(await customer.money(), { charged: [5000, 1000], balance: 6000 });
});

async function topUpWhileOffline() {
  await page.route('/api/top-ups', (route) => route.abort());
  await page.goto('/wallet');
  await topUp(page, '10');
  await page.getByText('Not confirmed yet').waitFor();
}

test('a tab that wakes after its key may have expired does not retry', async () => {
  await topUpWhileOffline();
  await page.clock.setFixedTime(Date.now() + 25 * 60 * 60 * 1000);
  await page.getByText('never confirmed').waitFor();
});

test('a tab does nothing for the next customer, once the cookie has changed', async () => {
  const [next, profile] = [await Customer.arrive(), await context.newPage()];
  await profile.goto('/profile');
  await topUpWhileOffline();
  await context.addCookies([{ name: 'shop_session', value: next.session, url: shop.url }]);
  await page.unrouteAll();
  await page.getByText('another session').waitFor();
  await button(profile, 'Save').click();
  await profile.getByText('another session').waitFor();
  await page.reload();
  assert.deepEqual(await next.money(), { charged: [], balance: 0 });
});

test('a finished top-up clears its own amount, and no other typing', async () => {
  await page.goto('/wallet');
  await page.getByLabel('Label').fill('Half typ');
  await topUp(page, '10');
  await page.locator('#top-up button:enabled').waitFor();
  assert.equal(await page.getByLabel('Amount in euros').inputValue(), '');

  await page.route('/api/top-ups', (route) =>
    page
      .getByLabel('Amount in euros')
      .fill('7')
      .then(() => route.continue()),
  );
  await topUp(page, '10');
  await page.locator('#top-up button:enabled').waitFor();
  assert.equal(await page.locator('#balance').textContent(), '€70.00');
  assert.equal(await page.getByLabel('Amount in euros').inputValue(), '7');
  assert.equal(await page.getByLabel('Label').inputValue(), 'Half typ');
});

test('paying a cancelled order from a stale tab says where the money is', async () => {
  const order = await customer.order();
  await page.goto(`/orders/${order}`);
  await customer.form(`/orders/${order}`, { status: 'cancelled' });
  await button(page, 'Pay at the bank').click();
  await page.getByText('€12.00 could not pay for this order, which was cancelled').waitFor();
  await page.getByRole('link', { name: 'your wallet' }).click();
  assert.equal(await page.locator('#balance').textContent(), '€62.00');
});

test("an error page's link leads to a form that works", async () => {
  await fillCheckout(page, ' ');
  await button(page, 'Place order').click();
  assert.match((await page.getByRole('alert').textContent()) ?? '', /^Enter a delivery address/);
  await page.getByRole('link', { name: 'Back to the checkout' }).click();

  await page.getByLabel('Delivery address').fill('1 Main Street');
  await db.one`SELECT idem.revoke_tokens('checkout', ${`customer:${customer.id}`})`;
  await button(page, 'Place order').click();
  await page.getByText('out of date').waitFor();
  await page.getByRole('link', { name: 'Back to the checkout' }).click();

  await page.getByLabel('Delivery address').fill('1 Main Street');
  await placeOrder(page);
  await assertOneOrder();
});

test('the statement goes on past twenty lines', async () => {
  await db.all`
    SELECT idem.transfer('shop', ${customer.session} || n, 'bank', ${`wallet:${customer.id}`}, n)
    FROM generate_series(1, 60) n`;
  await page.goto('/wallet');
  const amounts = [];
  for (let n = 0; n < 4; n++) {
    if (n > 0) await page.getByRole('link', { name: 'Older' }).click();
    await page.waitForURL(n > 0 ? `/wallet?page=${n}` : '/wallet');
    amounts.push(...(await page.locator('[data-heading=Amount]').allTextContents()));
  }
  assert.deepEqual([new Set(amounts).size, amounts[0], amounts.at(-1)], [61, '€0.60', '€50.00']);
  assert.equal(await page.getByText('Older').count(), 0);
});

test('at 390 px every page fits, with all its cells and buttons', async () => {
  await openBrowser({ viewport: PHONE });
  await fakeBank.book({
    reference: 'x'.repeat(100),
    customer: customer.id,
    amount: 99_999_999,
    order_id: null,
  });
  const order = await customer.order();
  await customer.checkoutToken();
  for (const path of [
    '/',
    '/checkout',
    '/orders',
    `/orders/${order}`,
    '/wallet',
    '/profile',
    '/reconciliation',
  ]) {
    assert.equal((await page.goto(path))?.status(), 200);
    for (const element of await page.locator('td:visible, td > :visible, button, a').all()) {
      const { x, width } = (await element.boundingBox()) ?? assert.fail();
      assert.ok(x >= 0 && x + width <= PHONE.width, `${path}: ${await element.textContent()}`);
    }
  }
});

test('"Saved." goes with the next edit, and a lost save is no conflict', async () => {
  await page.goto('/profile');
  for (const [lost, next] of [
    ['One', 'One'],
    ['Two', 'Three'],
  ] as const) {
    await page.route('/api/profile', (route) => route.fetch().then(() => route.abort()), {
      times: 1,
    });
    await page.getByLabel('Name').fill(lost);
    assert.equal(await page.locator('output').textContent(), '');
    await button(page, 'Save').click();
    await page.getByText('did not answer').waitFor();
    await page.getByLabel('Name').fill(next);
    await button(page, 'Save').click();
    await page.getByText('Saved.', { exact: true }).waitFor();
    assert.equal(JSON.parse(await customer.read('/api/profile')).name, next);
  }
});

test('the second tab to save a profile is told that it has changed', async () => {
  const other = await context.newPage();
  await Promise.all([page.goto('/profile'), other.goto('/profile')]);
  for (const name of ['First', 'Second']) {
    await page.getByLabel('Name').fill(name);
    await button(page, 'Save').click();
    await page.getByText('Saved.').waitFor();
  }
  await button(other, 'Save').click();
  await other.getByText('changed elsewhere').waitFor();
  await other.reload();
  assert.equal(await other.getByLabel('Name').inputValue(), 'Second');
});

test('user text stays text', async () => {
  const text = `"'><b>bold</b> &amp; $1 日本`;
  await fillCheckout(page, text);
  await placeOrder(page);
  assert.equal(await page.locator('#address').textContent(), text);

  await page.goto('/wallet');
  await page.getByLabel('Label').fill(text);
  await button(page, 'Issue a card').click();
  assert.equal(await page.locator('.cards li').textContent(), text);

  await page.goto('/profile');
  await page.getByLabel('Name').fill(text);
  await button(page, 'Save').click();
  await page.getByText('Saved.').waitFor();
  await page.reload();
  assert.equal(await page.getByLabel('Name').inputValue(), text);
});

// Each test gets a customer with €50, and a browser that has their cookie.
import { after, beforeEach } from 'node:test';
import {
  type BrowserContext,
  type BrowserContextOptions,
  chromium,
  type Page,
} from 'playwright-core';
import { Customer, close, fakeBank, shop } from './harness.ts';

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
export let customer: Customer;
export let context: BrowserContext;
export let page: Page;

export async function openBrowser(options: BrowserContextOptions = {}) {
  await context?.close();
  context = await browser.newContext({ baseURL: shop.url, ...options });
  await context.addCookies([{ name: 'shop_session', value: customer.session, url: shop.url }]);
  page = await context.newPage();
}

beforeEach(async () => {
  fakeBank.faults = ['none'];
  customer = await Customer.arrive();
  await customer.topUp(5000);
  await openBrowser();
});
after(() => browser.close().then(close));

export const button = (tab: Page, name: string) => tab.getByRole('button', { name });

export async function fillCheckout(tab: Page, address = '1 Main Street') {
  await tab.goto('/');
  await button(tab, 'Buy Enamel mug').click();
  await tab.getByLabel('Delivery address').fill(address);
}

export async function placeOrder(tab: Page) {
  await button(tab, 'Place order').click();
  await tab.waitForURL('/orders/*');
  return tab.url();
}

export async function topUp(tab: Page, euros: string) {
  await tab.getByLabel('Amount in euros').fill(euros);
  await button(tab, 'Top up').click();
}

export const PHONE = { width: 390, height: 844 };

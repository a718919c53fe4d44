// The html tag escapes every ${value} that is not itself html. Keep attribute values in quotes.
import { html } from 'hono/html';

type Html = ReturnType<typeof html>;

export type Link = [href: string, label: string];

export const PAGE_SIZE = 20;

const money = new Intl.NumberFormat('en', { style: 'currency', currency: 'EUR' });

export const euros = (cents: number | string) => money.format(Number(cents) / 100);

export const time = (at: Date) => `${at.toISOString().slice(0, 19).replace('T', ' ')} UTC`;

export const badge = (word: string) =>
  html`<span class="badge" data-word="${word}">${word.replaceAll('_', ' ')}</span>`;

/** On a narrow screen each row is stacked, and each cell shows its own heading. */
export function table(headings: string[], rows: unknown[][], ifEmpty: string) {
  if (rows.length === 0) return html`<p class="quiet">${ifEmpty}</p>`;
  const cells = (row: unknown[]) =>
    row.map((cell, n) => html`<td data-heading="${headings[n]}">${cell}</td>`);
  return html`<table>
    <thead><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr>${cells(row)}</tr>`)}</tbody>
  </table>`;
}

/** Takes one row more than fits, if there are older ones. */
export const pagedTable = (n: number, headings: string[], rows: unknown[][], ifEmpty: string) =>
  html`${table(headings, rows.slice(0, PAGE_SIZE), n > 0 ? 'Nothing is older.' : ifEmpty)}
  <div class="row">
    <span>${n > 0 && html`<a href="?page=${n - 1}">Newer</a>`}</span>
    ${rows.length > PAGE_SIZE && html`<a href="?page=${n + 1}">Older</a>`}
  </div>`;

export const notice = (text: unknown) => html`<p class="notice" role="status">${text}</p>`;

export const page = (title: string, body: Html) => html`<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>${title} · Once Only</title>
  <link rel="stylesheet" href="/public/shop.css">
  <script type="module" src="/public/shop.js"></script>
</head>
<body>
  <nav>
    <a href="/" class="brand">Once Only</a>
    <a href="/">Shop</a>
    <a href="/orders">Orders</a>
    <a href="/wallet">Wallet</a>
    <a href="/profile">Profile</a>
    <a href="/reconciliation">Reconciliation</a>
  </nav>
  <main><h1>${title}</h1>${body}</main>
</body>
</html>`;

export const problemPage = (message: string, links: Link[]) =>
  page(
    'That did not work',
    html`<section class="narrow"><p role="alert">${message}</p>
      <div class="row">${links.map(([href, label]) => html`<a href="${href}">${label}</a>`)}</div>
    </section>`,
  );

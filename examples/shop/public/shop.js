// The browser's part. It spares the server most duplicates, but the server relies on none of it.

// A button disables itself, and works again when Back brings its page out of the cache.
for (const form of document.querySelectorAll('form[method=post]')) {
  const button = form.querySelector('button');
  form.addEventListener('submit', () => button.toggleAttribute('disabled', true));
  window.addEventListener('pageshow', () => button.toggleAttribute('disabled', false));
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const fieldsOf = (form) => JSON.stringify(Object.fromEntries(new FormData(form)));

/** Runs the action with the form's button disabled, and shows the text that it returns. */
function onSubmit(form, action) {
  const [button, output] = form.querySelectorAll('button, output');
  form.addEventListener('input', () => output.replaceChildren());
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    button.disabled = true;
    output.value = '';
    // However quick the answer is, the second half of a double click finds the button disabled.
    const doubleClickOver = sleep(600);
    output.value = await action(output).catch(() => 'The shop did not answer. Try again.');
    await doubleClickOver;
    button.disabled = false;
  });
}

const send = (form, method, url, headers, body) =>
  fetch(url, {
    method,
    headers: { 'Content-Type': 'application/json', 'Shop-Viewer': form.dataset.viewer, ...headers },
    body,
  });

/** Brings the parts of the page that are marked data-live up to date, and leaves its forms alone. */
async function refresh(form) {
  const response = await send(form, 'GET', location.href).catch(() => null);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), 'text/html');
  for (const part of fresh.querySelectorAll('[data-live]')) {
    const shown = document.getElementById(part.id);
    if (!shown.isEqualNode(part)) shown.replaceWith(part);
  }
}

/**
 * One key for each thing that the customer means to do, not for each request. The key is not saved:
 * if the page goes away, the server finishes the request, and shows it on every page until then.
 */
function keyedForm(form, url, readBody) {
  onSubmit(form, async (output) => {
    const [typed, body] = [fieldsOf(form), JSON.stringify(readBody())];
    const headers = { 'Idempotency-Key': crypto.randomUUID() };

    // The shop forgets a key after a day, and a retry after that would charge again.
    // Retry-After can be a whole lease, and the answer is usually there much sooner.
    for (const since = Date.now(); Date.now() - since < 60 * 60 * 1000; await sleep(1000)) {
      const response = await send(form, 'POST', url, headers, body).catch(() => null);
      await refresh(form);
      if (response?.ok && fieldsOf(form) === typed) form.reset();
      if (response?.ok) return '';
      const problem = await response?.json().catch(() => null);
      // The page lists these two outcomes itself, also if they arrive after it was closed.
      if (problem?.code === 'declined' || problem?.code === 'not_sent') return '';
      if (response?.status < 500 && response.status !== 409) return problem?.detail;
      output.value = 'Not confirmed yet…';
    }
    return 'This was never confirmed. Look at your wallet before you try again.';
  });
}

const { 'top-up': topUp, 'new-card': newCard, profile } = document.forms;

if (topUp) {
  const readAmount = () => ({ amount: Math.round(topUp.euros.value * 100) });
  keyedForm(topUp, '/api/top-ups', readAmount);
  keyedForm(newCard, '/api/cards', () => ({ label: newCard.label.value }));
  // Another tab may have sent a top-up.
  setInterval(() => document.hidden || refresh(topUp), 2000);
}

if (profile) {
  let unanswered;
  async function save(fields) {
    unanswered = fields;
    const headers = { 'If-Match': profile.dataset.etag };
    const response = await send(profile, 'PUT', '/api/profile', headers, fields);
    if (response.status < 500) unanswered = undefined;
    if (response.ok) profile.dataset.etag = response.headers.get('ETag');
    return response;
  }

  onSubmit(profile, async () => {
    const fields = fieldsOf(profile);
    // A save whose answer was lost may have changed the tag, and repeating it gets the new one.
    if (unanswered) await save(unanswered);
    const response = await save(fields);
    if (!response.ok) return (await response.json()).detail;
    return fieldsOf(profile) === fields ? 'Saved.' : '';
  });
}

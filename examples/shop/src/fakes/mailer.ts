// An SMTP server on loopback that prints each email. Like any other, it does not detect duplicates.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { SMTPServer } from 'smtp-server';

export class FakeMailServer {
  readonly received: string[] = [];
  /** The faults of the next emails. */
  faults: ('temporary error' | 'accept without response')[] = [];

  private readonly server = new SMTPServer({
    disabledCommands: ['AUTH', 'STARTTLS'],
    disableReverseLookup: true,
    closeTimeout: 100,
    onData: async (stream, _session, respond) => {
      const email = await text(stream);
      const fault = this.faults.shift();
      if (fault === 'temporary error') {
        return respond(Object.assign(new Error('Try again later'), { responseCode: 451 }));
      }
      this.received.push(email);
      console.log(`Email: ${JSON.stringify(email)}`);
      if (!fault) respond();
    },
  }).on('error', (error) => console.warn(`Mail server: ${error}`));

  /** Returns the port. */
  async listen() {
    const listener = this.server.listen(0, '127.0.0.1');
    await once(listener, 'listening');
    return (listener.address() as AddressInfo).port;
  }

  close() {
    return new Promise<void>((resolve) => this.server.close(resolve));
  }
}

// A debit can end long after its request, so the pages read its status from the database.
import { euros, notice } from './page.ts';

export type DebitStatus = {
  amount: number;
  status: 'pending' | 'booked' | 'declined' | 'not_sent';
};

export function renderDebitNotice(kind: 'top-up' | 'payment', { amount, status }: DebitStatus) {
  const subject = `A ${kind} of ${euros(amount)}`;
  const messages = {
    pending: `${subject} is waiting for the bank's confirmation. Do not send it again.`,
    declined: `${subject} was declined by the bank. No money has moved.`,
    not_sent: `${subject} did not reach the bank. No money has moved, so you can try again.`,
  };
  return status !== 'booked' && notice(messages[status]);
}

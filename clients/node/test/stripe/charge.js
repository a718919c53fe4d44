import { Declined, NotSent } from 'pg-idem';

export function chargeCard(context, stripe, payment) {
  return context.callExternal('charge', {
    idempotent: true,
    async call(reference) {
      try {
        const intent = await stripe.paymentIntents.create(
          { ...payment, confirm: true, off_session: true, metadata: { reference } },
          { idempotencyKey: reference, maxNetworkRetries: 0 },
        );
        if (intent.status !== 'succeeded') throw new Error(`The payment is ${intent.status}.`);
        return intent.id;
      } catch (error) {
        if (error.type === 'StripeCardError') throw new Declined(error.message);
        if (error.type === 'StripeRateLimitError') throw new NotSent(error.message);
        throw error;
      }
    },
  });
}

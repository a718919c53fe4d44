-- These gain arguments.
SELECT idem._drop_functions('{claim, recover, acquire_lease, open_account, transfer, post, capture, refund,
                              enqueue, dequeue, discard, reconcile}');

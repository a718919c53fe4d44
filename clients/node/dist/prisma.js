// The driver for Prisma with its pg adapter. The types are structural, because each application
// generates its own client.
import { sql } from './driver.js';
import { Idem } from './idem.js';
import { rejectTransactionEnd } from './statements.js';
import { saveVersion } from './versions.js';
export function fromPrisma(prisma) {
    const query = async ({ text, values }, tx = prisma) => (await tx.$queryRawUnsafe(text, ...values));
    const driver = {
        pool: prisma,
        query,
        transaction: (work, first) => prisma
            .$transaction(async (tx) => {
            const rows = first ? await query(first, tx) : [];
            const { result, last } = await work(guardClient(tx), rows);
            // Prisma reports success for a COMMIT that rolled back. Every statement fails in such a
            // transaction, so one is always sent.
            await query(last ?? sql `SELECT 1`, tx);
            return result;
        })
            .catch(explainTimeout),
        // A commit throws the adapter's error, and a query wraps it.
        getSqlstate(error) {
            const wrapper = error;
            return (wrapper?.meta?.driverAdapterError ?? error)?.cause?.originalCode;
        },
    };
    return new Idem(driver);
}
/** Returns a proxy of `tx` whose raw queries cannot end the transaction. */
function guardClient(tx) {
    return new Proxy(tx, {
        get(target, name) {
            const member = Reflect.get(target, name);
            if (name === '$transaction' && member) {
                return (work, ...options) => {
                    const guarded = typeof work === 'function' ? (tx) => work(guardClient(tx)) : work;
                    return member.call(target, guarded, ...options);
                };
            }
            if (typeof name !== 'string' || !/^\$(query|execute)Raw(Unsafe)?$/.test(name))
                return member;
            return (query, ...values) => {
                rejectTransactionEnd(getRawText(query, values));
                return member.call(target, query, ...values);
            };
        },
    });
}
/** Returns the SQL of a raw query, with its fragments inlined and `?` for each parameter. */
function getRawText(query, values) {
    if (typeof query === 'string')
        return query;
    if ('strings' in query)
        return query.strings.join('?');
    return query.reduce((before, after, index) => {
        const fragment = values[index - 1];
        return before + (Array.isArray(fragment?.strings) ? fragment.strings.join('?') : '?') + after;
    });
}
/** Prisma's pool is private, so its transaction timeout is what ends a wait for a connection. */
function explainTimeout(error) {
    if (error instanceof Error && 'code' in error && error.code === 'P2028') {
        error.message +=
            '\nA handler that queries through `prisma` instead of `tx` needs a second connection, ' +
                'and waits until this timeout if the pool is exhausted.';
    }
    throw error;
}
/**
 * Saves changes to a row of a model that has `add_version`, and updates the object, so that it can
 * be saved again. The model needs the fields `id` and `version`.
 */
export function save(model, row, changes) {
    const where = { id: row.id };
    return saveVersion(row, () => model.findUnique({ where }), (version) => model.update({ where, data: { ...changes, version } }));
}

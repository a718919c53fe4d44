import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.Arrays;

/** A workflow in plain SQL calls. The connection is in autocommit. */
final class PayOrder {
    interface Provider {
        /** Returns "done", "declined" or "not_sent". After an exception the charge is in doubt. */
        String charge(String reference) throws Exception;

        /** The same for an earlier charge: "not_sent" means that it never happened, and no longer can. */
        String findCharge(String reference) throws Exception;
    }

    private record Run(String scope, String key, long attempt, int order) {}

    /** Returns the HTTP status, which is the same for every duplicate once the run has finished. */
    static int start(Connection db, Provider provider, String key, int order) throws SQLException {
        Run run;
        db.setAutoCommit(false);
        try (ResultSet row = queryRow(db, "idem.start_workflow('pay-order', ?, to_json(?))", key, order)) {
            if (!row.getString("outcome").equals("new")) {
                return row.getInt("status");
            }
            run = new Run(row.getString("scope"), key, row.getLong("attempt"), order);
            try (var insert = Idem.prepare(db, "INSERT INTO orders (id, note) VALUES (?, 'tea')", order)) {
                insert.executeUpdate();
            }
            call(db, run, "finish_step(?, ?, ?, 1, 'reserve')", "outcome");
            db.commit();
        } finally {
            db.rollback();
            db.setAutoCommit(true);
        }
        return resume(db, provider, run);
    }

    /** Finishes one run that is due. Call it in a loop. */
    static boolean recoverOne(Connection db, Provider provider) throws SQLException {
        try (var query = Idem.prepare(db, "SELECT * FROM idem.recover_workflow('pay-order')");
                ResultSet row = query.executeQuery()) {
            if (!row.next()) {
                return false;
            }
            int order = Integer.parseInt(row.getString("input"));
            resume(db, provider, new Run(row.getString("scope"), row.getString("key"), row.getLong("attempt"), order));
            return true;
        }
    }

    private static int resume(Connection db, Provider provider, Run run) {
        try {
            String outcome = charge(db, provider, run);
            setStatus(db, run, outcome.equals("done") ? "billed" : "cancelled");
            return Integer.parseInt(call(db, run, "finish_workflow(?, ?, ?, 3, ?)", "status", outcome));
        } catch (Exception error) {
            return suspend(db, run, error);
        }
    }

    /** If the call fails, recovery takes the run when its lease expires, so the status is 504 either way. */
    private static int suspend(Connection db, Run run, Exception cause) {
        try {
            call(db, run, "suspend_workflow(?, ?, ?, ?)", "status", cause.toString());
        } catch (SQLException error) {
            System.getLogger("PayOrder").log(System.Logger.Level.ERROR, "The run was not suspended.", error);
        }
        return 504;
    }

    private static String charge(Connection db, Provider provider, Run run) throws Exception {
        String action;
        String reference;
        try (ResultSet step = queryRow(db, "idem.begin_step(?, ?, ?, 2, 'charge', 'external')",
                run.scope(), run.key(), run.attempt())) {
            action = step.getString("outcome");
            reference = step.getString("reference");
        }
        if (!action.equals("run") && !action.equals("inquire")) {
            return action;
        }
        String reported = action.equals("run") ? provider.charge(reference) : provider.findCharge(reference);
        String outcome = call(db, run, "finish_step(?, ?, ?, 2, 'charge', ?)", "outcome", reported);
        if (outcome.equals("retry") || outcome.equals("suspend")) {
            throw new IllegalStateException("The charge was not sent. Recovery tries it again.");
        }
        return outcome;
    }

    private static void setStatus(Connection db, Run run, String status) throws SQLException {
        db.setAutoCommit(false);
        try (var update = Idem.prepare(db, "UPDATE orders SET status = ? WHERE id = ?", status, run.order())) {
            if (call(db, run, "begin_step(?, ?, ?, 3, ?)", "outcome", status).equals("run")) {
                update.executeUpdate();
                call(db, run, "finish_step(?, ?, ?, 3, ?)", "outcome", status);
            }
            db.commit();
        } finally {
            db.rollback();
            db.setAutoCommit(true);
        }
    }

    /** Calls a function whose first arguments are the run's, and returns one column. */
    private static String call(Connection db, Run run, String function, String column, Object... more)
            throws SQLException {
        Object[] values = Arrays.copyOf(new Object[] {run.scope(), run.key(), run.attempt()}, 3 + more.length);
        System.arraycopy(more, 0, values, 3, more.length);
        try (ResultSet row = queryRow(db, "idem." + function, values)) {
            return row.getString(column);
        }
    }

    private static ResultSet queryRow(Connection db, String function, Object... values) throws SQLException {
        var query = Idem.prepare(db, "SELECT * FROM " + function, values);
        query.closeOnCompletion();
        ResultSet row = query.executeQuery();
        row.next();
        return row;
    }
}

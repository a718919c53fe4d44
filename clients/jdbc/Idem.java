import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.HashMap;
import java.util.Map;

final class Idem {
    /** The target is the path and the query, not decoded. The key and the content type are null if absent. */
    record Request(String caller, String method, String target, String key, byte[] body, String contentType) {}

    record Response(int status, Map<String, String> headers, byte[] body) {}

    interface Handler {
        Response run() throws SQLException;
    }

    private static final String CLAIM = """
            SELECT c.*, ARRAY(SELECT ARRAY[h.key, h.value] FROM jsonb_each_text(c.headers) h) AS pairs
            FROM idem.claim_http(?, ?, ?, ?, ?, ?) c""";

    /** Runs the handler once for a key, in a transaction. Send the response after this returns. */
    static Response idempotent(Connection db, Request request, Handler handler) throws SQLException {
        boolean autoCommit = db.getAutoCommit();
        db.setAutoCommit(false);
        try (var claim = prepare(db, CLAIM, request.caller(), request.method(), request.target(),
                        request.key(), request.body(), request.contentType());
                ResultSet row = claim.executeQuery()) {
            row.next();
            if (!row.getString("outcome").equals("new")) {
                return responseIn(row);
            }
            Response response = handler.run();
            if (response.status() < 400 || response.status() == 402) {
                complete(db, row, response);
                db.commit();
            }
            return response;
        } finally {
            db.rollback(); // Unless it was committed, this undoes the handler's writes and frees the key.
            db.setAutoCommit(autoCommit);
        }
    }

    /** Call it after the rollback. */
    static int httpStatus(Connection db, SQLException error) throws SQLException {
        try (var query = prepare(db, "SELECT status FROM idem.errors WHERE sqlstate = ?", error.getSQLState());
                ResultSet row = query.executeQuery()) {
            return row.next() ? row.getInt("status") : 500;
        }
    }

    static PreparedStatement prepare(Connection db, String sql, Object... values) throws SQLException {
        PreparedStatement statement = db.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) {
            statement.setObject(i + 1, values[i]);
        }
        return statement;
    }

    private static Response responseIn(ResultSet row) throws SQLException {
        var headers = new HashMap<String, String>();
        for (String[] pair : (String[][]) row.getArray("pairs").getArray()) {
            headers.put(pair[0], pair[1]);
        }
        return new Response(row.getInt("status"), headers, row.getBytes("body"));
    }

    private static void complete(Connection db, ResultSet claim, Response response) throws SQLException {
        try (var complete = prepare(db, "SELECT idem.complete_http(?, ?, ?, jsonb_object(?, ?), ?)",
                claim.getString("scope"), claim.getString("key"), response.status(),
                response.headers().keySet().toArray(String[]::new),
                response.headers().values().toArray(String[]::new), response.body())) {
            complete.execute();
        }
    }
}

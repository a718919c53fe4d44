# frozen_string_literal: true

require_relative 'statements'

# Calls to the idem extension, on ActiveRecord's connection.
module Idem
  class << self
    # The name of the abstract model whose database has idem, if that is not the primary one.
    attr_accessor :record_class

    # Calls a function of idem. Returns its one value, or its first row as a hash, or nil for no row.
    def call(function, *arguments, **named)
      row = rows(function, *arguments, **named).first
      row&.size == 1 ? row.values.first : row
    end

    # Calls a function of idem, and returns all its rows.
    def rows(function, *arguments, **named)
      Database.pool.with_connection { |db| Database.rows(db, function, arguments, named) }
    end

    # Runs the block in a transaction, unless the event has been handled before. Returns whether it ran.
    def once(scope, key, **options)
      Database.transaction do |db|
        next false unless call(:once, scope.to_s, key&.to_s, **options)

        yield
        # If the block rescued a database error, COMMIT would roll back in silence. This raises.
        db.execute('SELECT', 'idem')
        true
      end
    end
  end

  # The plumbing that the rest of the package shares.
  module Database
    BINARY = ActiveModel::Type::Binary.new
    AS_IS = ActiveModel::Type::Value.new

    module_function

    def pool = (Idem.record_class&.constantize || ActiveRecord::Base).connection_pool

    def rows(db, function, arguments, named)
      names = Array.new(arguments.size) + named.keys.map { |name| "#{db.quote_column_name(name)} => " }
      parameters = names.map.with_index(1) { |name, number| "#{name}$#{number}" }
      sql = "SELECT * FROM idem.#{db.quote_column_name(function)}(#{parameters.join(', ')})"
      query(db, sql, arguments + named.values)
    end

    # These SELECTs write, so they must not come from the query cache, and they make it stale.
    def query(db, sql, values = [])
      db.clear_query_cache
      result = db.exec_query(sql, 'idem', values.map { |value| bind(value) }, prepare: db.prepared_statements)
      result.map do |row|
        row.to_h { |name, value| [name.to_sym, result.column_types.fetch(name, AS_IS).deserialize(value)] }
      end
    end

    def bind(value)
      case value
      when Hash then value.to_json
      when Array then PG::TextEncoder::Array.new.encode(value).force_encoding(Encoding::UTF_8)
      when ActiveSupport::Duration then value.iso8601
      when Time then value.iso8601(6)
      else value
      end
    end

    # A bytea argument. The log shows only its size.
    def bytes(string) = ActiveRecord::Relation::QueryAttribute.new('bytes', string, BINARY)

    # A transaction or savepoint that commits if its block runs to the end, and otherwise raises.
    def transaction
      pool.with_connection do |db|
        db.transaction(requires_new: true) do
          db.current_transaction.instance_variable_set(:@idem, true)
          db.idem_guard_transaction { run_to_end { yield db } }
        end
      end
    end

    # Rails swallows ActiveRecord::Rollback, and most versions commit a block that is left by return, break or
    # throw. That would keep the application's writes without the call that records them.
    def run_to_end
      jumped = true
      yield.tap { jumped = false }
    rescue Exception => e # rubocop:disable Lint/RescueException
      jumped = e.is_a?(ActiveRecord::Rollback)
      raise
    ensure
      raise RolledBack, 'the block was left by return, break, throw or ActiveRecord::Rollback. Use next.' if jumped
    end

    # Is the innermost transaction one that this package opened around the application's code?
    def ours?(db) = db.current_transaction.instance_variable_defined?(:@idem)

    # Calls a function that must be committed at once, even if the application has a transaction open.
    # The transaction that wraps a test is not joinable, and the call stays inside that one.
    def commit_call(function, *arguments, **named)
      with_committing_connection { |db| rows(db, function, arguments, named).first }
    end

    # The same for a block of several calls, which is given the connection.
    def commit_transaction
      with_committing_connection { |db| db.transaction(requires_new: true) { yield db } }
    end

    def with_committing_connection(&)
      in_transaction? ? with_own_connection(&) : pool.with_connection(&)
    end

    def in_transaction? = pool.active_connection?&.current_transaction&.joinable? || false

    # Returns the thread's connection to the pool, unless it has a transaction open.
    def release_connection
      pool.release_connection unless pool.active_connection?&.transaction_open?
    end

    # This does not come from the pool, where every thread could be holding one and waiting for another.
    def with_own_connection
      db = pool.send(:new_connection)
      yield db
    ensure
      db&.disconnect!
    end
  end

  # A transaction block inside another joins it, and its failure then undoes nothing. Each save is such a block.
  # One that is only inside a transaction of ours gets a savepoint, so that it works as its author meant.
  module NestedTransactions
    def transaction(**options)
      Database.ours?(self) ? super(**options, requires_new: true) : super
    end
  end

  private_constant :Database
end

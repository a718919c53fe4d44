# frozen_string_literal: true

require 'pg-idem'
require 'active_record/fixtures'

abort 'idem/test_help must not be loaded in production' if defined?(Rails.env) && Rails.env.production?

module Idem
  # Requiring this file is all the set-up that tests need.
  module TestHelp
    # Prepares connections, and lets fixtures past the guards.
    module Adapter
      # What stands in a fixture's way: its table, and the actions of ALTER TABLE that lift and restore it.
      OBSTACLES = <<~SQL.freeze
        SELECT tgrelid::regclass::text, format('DISABLE TRIGGER %I', tgname),
               format('ENABLE %s TRIGGER %I', CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname)
        FROM (#{Schema::GUARDS}) guards WHERE tgenabled IN ('O', 'A')
        UNION ALL
        SELECT conrelid::regclass::text, format('ALTER CONSTRAINT %I INITIALLY DEFERRED', conname),
               format('ALTER CONSTRAINT %I %s DEFERRABLE', conname, CASE WHEN NOT condeferrable THEN 'NOT' END)
        FROM pg_constraint JOIN pg_class c ON c.oid = conrelid
        WHERE contype = 'f' AND NOT condeferred AND conparentid = 0
          AND NOT current_setting('is_superuser')::boolean AND pg_has_role(relowner, 'USAGE')
      SQL

      # A fixture may be in any state, and a ledger's fixtures are deleted before they are loaded again. Rails
      # disables all triggers for that, but only a superuser can do so on a table that has a foreign key.
      def insert_fixtures_set(...)
        changes = select_rows(OBSTACLES, 'SCHEMA')
        changes.each { |table, off, _| execute("ALTER TABLE #{table} #{off}") }
        super
      ensure
        changes&.each { |table, _, on| execute("ALTER TABLE #{table} #{on}") }
      end

      private

      # Any other role gets this setting from the superuser who made it.
      def configure_connection
        super
        execute(<<~SQL, 'SCHEMA')
          SELECT set_config('idem.testing', 'on', false) WHERE current_setting('is_superuser')::boolean
        SQL
      end
    end

    # A test that commits would otherwise leave its keys for the next one to replay.
    module Fixtures
      def after_teardown
        super
      ensure
        Idem.call(:reset) unless run_in_transaction?
      end
    end
  end
end

ActiveRecord::TestFixtures.prepend Idem::TestHelp::Fixtures

ActiveSupport.on_load(:active_record) do
  ActiveRecord::ConnectionAdapters::PostgreSQLAdapter.prepend Idem::TestHelp::Adapter
  connection_handler.clear_all_connections!
end

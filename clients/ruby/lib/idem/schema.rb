# frozen_string_literal: true

module Idem
  # Makes schema.rb and structure.sql keep the guards, and load whether or not the database has idem already.
  module Schema
    # A guard is a few triggers that hold all its rules. Reading the catalog needs no grant.
    GUARDS = <<~SQL
      SELECT tgrelid, relname, tgname, tgenabled, tgparentid, proname, pg_get_triggerdef(t.oid) AS definition
      FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid JOIN pg_class c ON c.oid = tgrelid
      WHERE pronamespace = to_regnamespace('idem') AND relnamespace <> pronamespace
    SQL

    def self.versioned?(model)
      model.connection_pool.with_connection do |db|
        db.adapter_name.start_with?('Post') && db.select_values(<<~SQL, 'SCHEMA').any?
          SELECT 1 FROM (#{GUARDS}) guards
          WHERE tgrelid = #{db.quote(model.quoted_table_name)}::regclass AND proname = '_version_guard'
        SQL
      end
    end

    # The extension makes its own schema, so a dump must neither create that nor name it.
    module Adapter
      def schema_names = super - ['idem']
      def extensions = super.map { |name| name == 'idem.idem' ? 'idem' : name }
    end

    # For schema.rb, which has no triggers otherwise.
    module Dumper
      private

      def trailer(stream)
        guards = @connection.select_rows(<<~SQL, 'SCHEMA')
          SELECT relname, definition FROM (#{GUARDS}) guards WHERE tgparentid = 0 ORDER BY relname, tgname
        SQL
        guards.reject! { |table, _| ignored?(table) }
        stream.puts "\n  # idem's guards" if guards.any?
        guards.each { |_, definition| stream.puts "  execute #{definition.inspect}" }
        super
      end
    end

    # For structure.sql. Only the extension's owner may comment on it.
    module Tasks
      def structure_dump(filename, *)
        super
        sql = File.binread(filename).sub(/^CREATE SCHEMA idem;$/, 'CREATE SCHEMA IF NOT EXISTS idem;')
        File.binwrite(filename, sql.sub(/^COMMENT ON EXTENSION idem IS .*\n/, ''))
      end
    end
  end
end

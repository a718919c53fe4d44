# frozen_string_literal: true

require 'json'
require 'logger'
require 'active_record'
require 'active_support/core_ext/numeric/time'
require 'active_support/json'

require_relative 'idem/claim'
require_relative 'idem/controller'
require_relative 'idem/database'
require_relative 'idem/errors'
require_relative 'idem/message'
require_relative 'idem/migration'
require_relative 'idem/model'
require_relative 'idem/outside_call'
require_relative 'idem/schema'
require_relative 'idem/webhook'
require_relative 'idem/worker'
require_relative 'idem/workflow'

ActiveSupport.on_load(:action_controller) { include Idem::Controller }

ActiveSupport.on_load(:active_record) do
  require 'active_record/connection_adapters/postgresql_adapter'

  prepend Idem::Model
  ActiveRecord::Migration.include Idem::Migration
  ActiveRecord::ConnectionAdapters::PostgreSQLAdapter.prepend Idem::ErrorTranslation, Idem::NestedTransactions,
                                                              Idem::TransactionGuard, Idem::Schema::Adapter
  ActiveRecord::ConnectionAdapters::PostgreSQL::SchemaDumper.prepend Idem::Schema::Dumper
  ActiveRecord::Tasks::PostgreSQLDatabaseTasks.prepend Idem::Schema::Tasks
end

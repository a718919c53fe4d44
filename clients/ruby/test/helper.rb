# frozen_string_literal: true

require 'minitest/autorun'
require 'securerandom'
require 'timeout'
require 'tmpdir'

require 'idem/test_help'
require 'action_controller'

ActiveRecord::Migration.verbose = false
ActiveRecord::Base.logger = Logger.new(LOG = StringIO.new)

class CreateShop < ActiveRecord::Migration[6.1]
  def change
    enable_idem

    create_table(:users)
    create_table :orders do |t|
      t.references :user, foreign_key: true
      t.text :status, null: false, default: 'ordered'
      t.text :note
      t.integer :lock_version, null: false, default: 0
    end
    create_table(:payments) { |t| t.text :reference }
    create_table(:refusals) { |t| t.text :reference }

    add_state_machine :orders, :status, initial: %w[ordered],
                                        transitions: { ordered: %w[billed cancelled], billed: %w[shipped] }
    add_version :orders
    add_ledger :payments, key: :reference
    add_ledger :refusals, key: :reference
    add_exclusion :payments, :refusals
  end
end

class User < ActiveRecord::Base; end

class Order < ActiveRecord::Base; end

class Payment < ActiveRecord::Base; end

# Each test has a new database, and an ordinary role.
class DatabaseTest < ActiveSupport::TestCase
  GUARDS = %w[exclusion exclusion ledger ledger state_machine version].freeze
  BLOCKING = 'SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))'

  setup do
    use_database
    CreateShop.migrate(:up)
  end

  def use_database(username: 'shop_test', template: 'idem_template', **options)
    database = "ruby_#{SecureRandom.hex}"
    system('createdb', '-U', username, '-T', template, database, exception: true)
    ActiveRecord::Base.establish_connection(adapter: 'postgresql', database:, username:, **options)
  end

  def db = ActiveRecord::Base.connection
  def guards = db.select_values('SELECT kind FROM idem.guards WHERE enabled ORDER BY 1')

  # Only a superuser here may read everybody's keys and messages.
  def inspect_rows(sql) = IO.popen(['psql', '-XAtc', sql, db.current_database], &:readlines).map(&:chomp)
  def keys = inspect_rows('SELECT outcome FROM idem.keys')

  # This thread keeps its connection, so another thread gets another.
  def start(&)
    Thread.new do
      Thread.current.report_on_exception = false
      ActiveRecord::Base.connection_pool.with_connection(&)
    end
  end

  def elsewhere(&) = start(&).value

  # Keeps the first call uncommitted until the second, on another connection, waits for it.
  def race(first, &)
    Order.transaction do
      first.call
      start(&).tap { Timeout.timeout(60) { sleep 0.01 until db.select_value(BLOCKING) } }
    end.value
  end
end

Minitest.after_run { puts "#{Summary.passed} passed, #{Summary.failed} failed" }

# Counts the tests, for clients/run.
module Summary
  mattr_accessor :passed, :failed, default: 0

  def record(result)
    result.passed? ? Summary.passed += 1 : Summary.failed += 1
    super
  end

  Minitest::CompositeReporter.prepend self
end

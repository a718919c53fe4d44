# frozen_string_literal: true

require_relative 'helper'

class SchemaTest < DatabaseTest
  def migration(&) = Class.new(ActiveRecord::Migration[6.1]) { define_method(:change, &) }.new

  test 'a rollback removes the guards, and leaves the extension and its money' do
    use_database(username: 'postgres', template: 'template0')
    CreateShop.migrate(:up)
    assert_equal GUARDS, guards
    Idem.call(:open_account, 'shop', 'ann', 'EUR')
    CreateShop.migrate(:down)
    assert_empty guards
    assert_equal ['ann'], db.select_values('SELECT account FROM idem.balances')
  end

  test 'each removal is reversible' do
    removal = migration do
      remove_exclusion :payments, :refusals
      %i[payments refusals].each { |table| remove_ledger table, key: :reference }
      remove_version :orders
      remove_state_machine :orders, :status, transitions: { ordered: %w[billed] }
    end
    removal.migrate(:up)
    assert_empty guards
    removal.migrate(:down)
    assert_equal GUARDS, guards
  end

  test 'a change of transitions is reversible' do
    change = migration do
      change_state_machine :orders, :status, from: { transitions: { ordered: %w[billed] } },
                                             to: { transitions: { ordered: %w[billed lost] } }
    end
    allowed = %i[up down].map do |direction|
      change.migrate(direction)
      %w[billed lost].map { |state| Idem.call(:can_transition, 'orders', 'status', 'ordered', state) }
    end
    assert_equal [[true, true], [true, false]], allowed
    assert_raises(Idem::IllegalTransition) { Order.create!(status: 'billed') }
  end

  test 'names stay names' do
    migration do
      create_table('Odd table') { |t| t.text 'a"b' }
      add_state_machine 'Odd table', 'a"b', transitions: { "it's" => ['#{x}'] }, initial: ["it's"] # rubocop:disable Lint/InterpolationCheck
    end.migrate(:up)
    reload_schema(:ruby)
    assert Idem.call(:can_transition, '"Odd table"', 'a"b', "it's", "\#{x}")
  end

  # What db:schema:dump and then db:test:prepare do.
  def reload_schema(format, **target)
    tasks = ActiveRecord::Tasks::DatabaseTasks
    Tempfile.create do |file|
      source = ActiveRecord.version < Gem::Version.new('7.2') ? db : db.pool
      if format == :sql
        tasks.structure_dump(db.pool.db_config,
                             file.path)
      else
        ActiveRecord::SchemaDumper.dump(source, file)
      end
      file.flush
      use_database(**target)
      tasks.load_schema(db.pool.db_config, format, file.path)
    end
  end

  %i[ruby sql].product([%w[shop_test idem_template], %w[postgres template0]]).each do |format, (username, template)|
    test "the #{format} schema keeps the guards in a copy of #{template}" do
      reload_schema(format, username:, template:)
      assert_equal GUARDS, guards
      assert_raises(Idem::IllegalTransition) { Order.create!(status: 'billed') }
      Payment.create!(reference: 'a')
      assert_raises(Idem::ExclusiveFact) { db.execute("INSERT INTO refusals (reference) VALUES ('a')") }
    end
  end
end

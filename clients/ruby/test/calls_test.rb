# frozen_string_literal: true

require_relative 'helper'

class CallsTest < DatabaseTest
  def pay(amount)
    Idem.call(:transfer, 'shop', 'order:1', 'ann', 'sales', amount, metadata: { order: 1 })
  end

  test 'arguments and results have their types, with or without prepared statements' do
    [true, false].each do |prepared_statements|
      use_database(prepared_statements:)
      assert Idem.call(:open_account, 'shop', 'ann', 'EUR', min_balance: nil)
      Idem.call(:open_account, 'shop', 'sales', 'EUR')
      assert_equal ['new', 5], pay(5).values_at(:outcome, :to_balance)
      assert(Order.transaction { Idem.call(:lock_all, ["a'\"", 'é,']) })
      Idem.call(:enqueue, 'q', 'k', { n: 1 }, ttl: 2.days)
      assert_equal [{ 'n' => 1 }], Idem.rows(:dequeue, 'q').pluck(:payload)
      assert_nil Idem.call(:dequeue, 'q')
    end
  end

  test "JSON's false and null do not become strings" do
    %w[false null].each { |json| Idem.call(:enqueue, 'q', json, json) }
    assert_equal [false, nil], Array.new(2) { Idem.call(:dequeue, 'q')[:payload] }
  end

  test 'each error of idem has its class, name and status' do
    errors = db.select_rows("SELECT sqlstate, name, status FROM idem.errors WHERE sqlstate LIKE '23I%'")
    assert_equal Idem::ERRORS.keys, errors.map(&:first)
    errors.each do |sqlstate, name, status|
      Order.transaction do
        error = assert_raises(Idem.const_get(name.camelize)) do
          db.execute("DO $$BEGIN RAISE SQLSTATE '#{sqlstate}'; END$$")
        end
        assert_equal [sqlstate, name, status], [error.sqlstate, error.code, error.status]
      end
    end
  end

  test 'a refused transfer raises, and other errors keep their class' do
    %w[ann sales].each { |account| Idem.call(:open_account, 'shop', account, 'EUR') }
    assert_equal 402, assert_raises(Idem::InsufficientFunds) { pay(5) }.status
    assert_raises(ActiveRecord::NotNullViolation) { Payment.create! }
    assert_raises(Idem::ClaimUnfinished) { Idem.call(:claim, 's', 'k', 'r') }
    assert_match 'idem.lock', assert_raises(ActiveRecord::StatementInvalid) { Idem.call(:lock, 'name') }.message
  end

  test 'the query cache neither answers a call nor outlives one' do
    Order.cache do
      assert_equal [true, false], Array.new(2) { Idem.once('s', 7) { nil } }
      assert_equal 0, Order.count
      Idem.call(:run, 's', 'k', 'INSERT INTO orders DEFAULT VALUES')
      assert_equal 1, Order.count
    end
  end

  test 'a duplicate event waits for the first' do
    handle = -> { Idem.once('webhook', 'evt') { Payment.create!(reference: 'evt') } }
    assert_not race(handle) { handle.call }
    assert_equal 1, Payment.count
  end

  test 'a failed event stays unhandled inside an outer transaction' do
    Order.transaction do
      assert_raises(IOError) { Idem.once('webhook', 'evt') { raise IOError } }
      assert_raises(Idem::RolledBack) { Idem.once('webhook', 'evt') { raise ActiveRecord::Rollback } }
    end
    assert Idem.once('webhook', 'evt') { nil }
  end

  test 'a block that is left early commits nothing' do
    Idem.call(:enqueue, 'q', 'k', {})
    message = Idem::Message.new('q', Idem.call(:dequeue, 'q'))
    assert_raises(Idem::RolledBack) { catch(:out) { message.ack { Order.create! && throw(:out) } } }
    assert_equal 0, Order.count
  end

  test 'events without an id are not each other\'s duplicates' do
    assert_raises(ActiveRecord::StatementInvalid) { Idem.once('webhook', nil) { flunk } }
  end

  test 'a message in doubt stays so when its next call is not sent' do
    Idem.call(:enqueue, 'q', 'k', { n: 1 }, max_tries: 2)
    Idem.call(:nack, 'q', 'k', Idem.call(:dequeue, 'q')[:attempt], delay: 0.seconds, in_doubt: true)
    Idem.work('q', poll: 0.01.seconds) do |message|
      message.extend_lease(1.minute)
      Process.kill('TERM', Process.pid)
      raise Idem::NotSent, "bytes \xff\0"
    end
    assert_equal ['dead|t'], inspect_rows('SELECT state, in_doubt FROM idem.messages')
  end
end

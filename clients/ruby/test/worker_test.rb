# frozen_string_literal: true

require_relative 'helper'

class WorkerTest < DatabaseTest
  test 'enqueue passes its options, and any payload reaches the block' do
    payloads = [[1, { a: 2 }], 'text', false, nil]
    payloads.each_with_index { |payload, index| assert Idem.enqueue('q', index, payload, lane: 'l', max_tries: 3) }
    assert_not Idem.enqueue('q', 1, 'text')
    Idem.enqueue('q', 'later', {}, run_at: Time.now + 3600, ttl: 1.day)

    received = []
    Idem.work('q', drain: true) { |message| received << message.payload }
    assert_equal payloads, received
    assert_equal ['done|l|3', 'waiting||25'],
                 inspect_rows('SELECT DISTINCT state, lane, max_tries FROM idem.messages ORDER BY 1')
  end

  test 'a batch acknowledges keys with any characters, with or without prepared statements' do
    [true, false].each do |prepared_statements|
      use_database(prepared_statements:)
      ['NULL', 'a"b', 'c\\d', '{é,}'].each { |key| Idem.enqueue('q', key, {}) }
      Idem.work('q', concurrency: 8, drain: true) { |message| assert_kind_of Integer, message.attempt }
      assert_equal ['done|4'], inspect_rows('SELECT state, count(*) FROM idem.messages GROUP BY 1')
    end
  end

  test 'an exception that is no StandardError fails only its own message' do
    %w[bad good].each { |key| Idem.enqueue('q', key, {}, max_tries: 1) }
    dead_keys = []
    Idem.work('q', concurrency: 2, drain: true, on_dead: ->(message) { dead_keys << message.key }) do |message|
      raise NotImplementedError if message.key == 'bad'
    end
    assert_equal ['bad'], dead_keys
    assert_equal %w[dead done], inspect_rows('SELECT state FROM idem.messages ORDER BY key')
  end

  test 'any error in the block of ack leaves the message in doubt' do
    errors = { 'a' => Idem::Declined.new('x'), 'b' => Idem::NotSent.new('x'), 'c' => Idem::Postponed.new(1.hour) }
    errors.each_key { |key| Idem.enqueue('q', key, {}, max_tries: 1) }
    Idem.work('q', drain: true) { |message| message.ack { raise errors.fetch(message.key) } }
    assert_equal %w[a b c], inspect_rows("SELECT key FROM idem.messages WHERE in_doubt AND state = 'dead' ORDER BY 1")
  end

  test 'invalid options are rejected' do
    assert_raises(ArgumentError) { Idem.work('q', concurrency: 0) { flunk } }
    assert_raises(ArgumentError) { Idem.work('q', timeout: 0.seconds) { flunk } }
  end
end

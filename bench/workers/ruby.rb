# frozen_string_literal: true

# The Ruby worker against a hand-written loop of dequeue and ack_all. bench/workers/run starts it.
require 'benchmark'
require 'pg-idem'

ROUND_COUNT = 3
ActiveRecord::Base.establish_connection(ENV.fetch('DATABASE_URL'))
CONNECTION = PG.connect(ENV.fetch('DATABASE_URL'))

def run_loop(batch_size)
  encoder = PG::TextEncoder::Array.new
  dequeue = "SELECT key, payload, attempt FROM idem.dequeue('q', '1 minute', $1)"
  until (rows = CONNECTION.exec_params(dequeue, [batch_size]).values).empty?
    keys, payloads, attempts = rows.transpose
    payloads.each { |payload| JSON.parse(payload) }
    CONNECTION.exec_params("SELECT idem.ack_all('q', $1, $2)", [encoder.encode(keys), encoder.encode(attempts)])
  end
end

def measure_rate(message_count, &)
  CONNECTION.exec_params(<<~SQL, [message_count])
    SELECT count(idem.enqueue('q', gen_random_uuid()::text, jsonb_build_object('n', n)))
    FROM generate_series(1, $1::int) n
  SQL
  CONNECTION.exec('VACUUM ANALYZE idem.message_store')
  seconds = Benchmark.realtime(&)
  raise 'the queue is not drained' if CONNECTION.exec('SELECT FROM idem.queues').ntuples.positive?

  message_count / seconds
end

{ 500 => 20_000, 24 => 5000, 1 => 500 }.each do |concurrency, message_count|
  rounds = Array.new(ROUND_COUNT) do
    [measure_rate(message_count) { run_loop(concurrency) },
     measure_rate(message_count) { Idem.work('q', concurrency:, drain: true, &:payload) }]
  end
  loop_rate, rate = rounds.transpose.map { |rates| rates.sort[ROUND_COUNT / 2] }
  puts "Ruby, #{concurrency} in flight, messages a second: #{rate.round}, " \
       "loop #{loop_rate.round}: #{(rate / loop_rate).round(2)}x (target 0.7x)"
end

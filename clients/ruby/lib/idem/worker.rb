# frozen_string_literal: true

require 'set'

require_relative 'death_handler'
require_relative 'deliveries'
require_relative 'failure_recorder'
require_relative 'message_processor'
require_relative 'thread_pool'

# The queue's producer and worker.
module Idem
  class << self
    # Queues a message, if the current transaction commits. Returns false if the queue has that key already.
    # The options are those of the SQL function: lane, delay, run_at, max_tries and ttl.
    def enqueue(queue, key, payload, **options)
      call(:enqueue, queue.to_s, key&.to_s, payload.to_json, **options)[:outcome] == 'new'
    end

    # Yields each message of a queue, until SIGTERM or SIGINT. It is done if the block returns, dead if that raises
    # Declined, delayed after Postponed, and otherwise retried: in doubt, unless the error was NotSent.
    def work(queue, lease: 1.minute, timeout: 10.minutes, on_dead: nil, concurrency: 1, max_transactions: 4,
             stop: nil, drain: false, poll: 1.second, &handler)
      raise ArgumentError, 'Idem.work needs a block' unless handler

      options = QueueWorker::Options.new(queue: queue.to_s, lease:, timeout:, on_dead:, concurrency:,
                                         max_transactions:, stop:, drain:, poll:, handler:)
      QueueWorker.new(options).run
    end
  end

  # Dequeues as many messages as the processor has capacity for.
  class QueueWorker
    Options = Struct.new(:queue, :lease, :timeout, :on_dead, :concurrency, :max_transactions, :stop, :drain, :poll,
                         :handler, keyword_init: true)

    # Seconds between dequeues if the session's settings allow no wait in the server.
    FALLBACK_POLL = 0.2

    # A smaller batch costs more in round trips than it gains by overlapping with another.
    MIN_SPLIT_BATCH = 64

    # The pool checks a connection with a query whenever it hands it out.
    STEPS_PER_CHECKOUT = 100

    DEQUEUE = 'SELECT key, payload::text, lane, attempt, tries, in_doubt ' \
              'FROM idem.dequeue($1, $2, $3, idem._limit_wait($4))'

    # A worker that has pending acks saves a round trip and a commit with this. A lost message has no tries.
    ACK_AND_DEQUEUE = 'SELECT key, NULL, NULL, attempt, NULL, NULL FROM idem.try_ack_all($1, $5, $6) ' \
                      "UNION ALL #{DEQUEUE}".freeze

    def initialize(options)
      check_options(options)
      @options = options
      @stopping = false
      # Inside a test's transaction, no other connection could see the messages.
      @owns_commit = !Database.pool.active_connection?&.transaction_open?
      @concurrency = @owns_commit ? options.concurrency : 1
      @processor = MessageProcessor.new(options, @concurrency)
    end

    def run
      previous = @options.stop ? {} : %w[TERM INT].to_h { |signal| [signal, trap(signal) { @stopping = true }] }
      @processor.start(extends_leases: @owns_commit)
      run_steps until stopped?
    ensure
      @processor.stop
      previous&.each { |signal, handler| trap(signal, handler) }
    end

    private

    def check_options(options)
      options.to_h.slice(:concurrency, :max_transactions).each do |name, count|
        next if count.is_a?(Integer) && count.positive?

        raise ArgumentError, "#{name} must be a positive integer, not #{count.inspect}"
      end
      return if options.lease.to_f.positive? && options.timeout.to_f.positive?

      raise ArgumentError, "lease and timeout must be positive, not #{options.lease} and #{options.timeout}"
    end

    def stopped? = @stopping || @options.stop&.call

    def run_steps
      Database.pool.with_connection { STEPS_PER_CHECKOUT.times { stopped? ? break : fill_capacity } }
    rescue StandardError => e
      raise if @options.drain

      Idem.report(e)
      sleep(@options.poll)
    ensure
      Database.release_connection # The next checkout replaces a broken connection.
    end

    def fill_capacity
      handle_deaths if @processor.deaths.check_due?
      acks = wait_for_capacity
      in_flight_count = @processor.in_flight_count
      count = [@concurrency - in_flight_count + acks.size, batch_size].min
      return @processor.flush_acks(acks) if count <= 0 || stopped?

      rows = acks.empty? ? dequeue(count) : ack_and_dequeue(acks, count)
      rows.empty? ? finish_draining(in_flight_count) : start_messages(rows)
    end

    # Returns the acks to send with the next dequeue. If the capacity is split, another thread sends them.
    def wait_for_capacity
      return @processor.collect_acks(@concurrency) if batch_size >= @concurrency

      @processor.wait_for_release(@concurrency)
      []
    end

    def start_messages(rows)
      messages = rows.map { |row| build_message(row) }
      return @processor.process(messages) unless stopped?

      messages.each { |message| @processor.failures.postpone(message, 0.seconds) }
    end

    def handle_deaths
      @processor.flush_acks
      @processor.deaths.handle_all
    end

    # With half of the capacity in a batch, the server dequeues one while it acknowledges another.
    def batch_size = (@concurrency / 2).clamp(MIN_SPLIT_BATCH, Delivery::MAX_BATCH)

    def finish_draining(in_flight_count)
      return unless @options.drain
      return @processor.wait_for_release(in_flight_count) if in_flight_count.positive?

      handle_deaths
      @stopping = true
    end

    def dequeue(count)
      pause_until = Delivery.now + [@options.poll.to_f, FALLBACK_POLL].min
      rows = fetch_rows(DEQUEUE, count, "#{@options.drain ? 0 : @options.poll.to_f} s")
      sleep([pause_until - Delivery.now, 0].max) if rows.empty? && !@options.drain
      rows
    end

    # It does not wait for a message, which would delay the commit of the acks.
    def ack_and_dequeue(acks, count)
      lost_rows, rows = fetch_rows(ACK_AND_DEQUEUE, count, '0', *Delivery.get_id_arrays(acks)).partition { !_1[4] }
      lost = Delivery.select_by_ids(acks, lost_rows.map { |row| row.values_at(0, 3) })
      rows
    ensure
      @processor.end_acks(acks, lost || acks)
    end

    def build_message(row)
      key, json, lane, attempt, tries, in_doubt = row
      Message.new(@options.queue, { key:, json:, lane:, attempt:, tries:, in_doubt: })
    end

    # Returns arrays, because Database.query would spend more time on a row than the server does.
    def fetch_rows(sql, *arguments)
      binds = [@options.queue, @options.lease, *arguments].map { |value| Database.bind(value) }
      Database.pool.with_connection { |db| db.exec_query(sql, 'idem', binds, prepare: db.prepared_statements).rows }
    end
  end

  private_constant :QueueWorker
end

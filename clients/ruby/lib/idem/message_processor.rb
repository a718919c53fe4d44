# frozen_string_literal: true

# The part of a worker that follows the dequeue.
module Idem
  # Runs a worker's block on its messages, and tells the queue how each ended.
  class MessageProcessor
    # Seconds for which a message that may be crashing its workers runs before any other is dequeued.
    ISOLATION = 5

    attr_reader :in_flight_count, :deaths, :failures

    def initialize(options, concurrency)
      @options = options
      @inline = concurrency == 1
      @handlers = ThreadPool.new(@inline ? 0 : concurrency) { |delivery| deliver(delivery) }
      @acks = ThreadPool.new(1) { flush_acks }
      @limiter = ConnectionLimiter.new(options.max_transactions)
      @deaths = DeathHandler.new(options, @limiter)
      @failures = FailureRecorder.new(options.queue, @limiter, @deaths)
      @leases = LeaseKeeper.new(options.queue, options.lease, options.timeout)
      @mutex = Mutex.new
      @released = ConditionVariable.new
      @pending_acks = []
      @awaiting_ack = false
      @in_flight_count = 0
    end

    def start(extends_leases:) = @leases.start(extends_leases:)

    def stop
      flush_acks
      wait_for_release(@in_flight_count) until @inline || @in_flight_count.zero?
      [@handlers, @acks].each(&:close)
      @leases.stop
    end

    def process(messages)
      now = Delivery.now
      lease = @options.lease.to_f
      batch = messages.map { |message| Delivery.new(message, @limiter, now, lease) }
      @mutex.synchronize { @in_flight_count += batch.size }
      @leases.add(batch)
      @handlers.submit(batch)
      isolate(batch.first) if batch.one? && !@inline
    end

    # Waits until fewer messages than this are in flight, or for the poll interval.
    def wait_for_release(count)
      @mutex.synchronize { @released.wait(@mutex, @options.poll.to_f) unless @in_flight_count < count }
    end

    # Waits for capacity or for a pending ack, and returns the pending acks, which the caller must send.
    def collect_acks(concurrency)
      @mutex.synchronize do
        @awaiting_ack = true
        @released.wait(@mutex, @options.poll.to_f) if @in_flight_count >= concurrency && @pending_acks.empty?
        @awaiting_ack = false
        @pending_acks.slice!(0..)
      end
    end

    def flush_acks(batch = @mutex.synchronize { @pending_acks.slice!(0..) })
      return if batch.empty?

      lost = begin
        pool.with_connection { |db| Delivery.find_lost(db, :try_ack_all, @options.queue, batch) }
      rescue StandardError
        batch
      end
      end_acks(batch, lost)
    end

    def end_acks(batch, lost)
      release(lost.empty? ? batch : batch - lost)
      Database.release_connection if lost.any? # It may be broken.
      lost.each { |delivery| ack_alone(delivery) }
    end

    private

    def pool = @pool ||= Database.pool

    # The server delivers a message alone after its lease has expired. If it crashes each worker that runs it,
    # the messages that were in flight with it must not lose their tries too.
    def isolate(delivery)
      return unless delivery.message.in_doubt? && delivery.message.tries > 2

      deadline = delivery.started_at + ISOLATION
      wait_for_release(@in_flight_count) while @leases.include?(delivery) && Delivery.now < deadline
    end

    def deliver(delivery)
      @options.handler.call(delivery.message)
    rescue Exception => e # rubocop:disable Lint/RescueException
      Database.release_connection
      fail_delivery(delivery, e)
      raise if @inline && !e.is_a?(StandardError)
    else
      Database.release_connection if !@inline && pool.active_connection?
      delivery.message.acked? ? release([delivery]) : enqueue_ack(delivery)
    end

    def enqueue_ack(delivery)
      @mutex.synchronize do
        next unless (@pending_acks << delivery).size == 1

        @awaiting_ack || @inline ? @released.broadcast : @acks.submit([:flush])
      end
    end

    # Finds the cause for a message that its batch did not acknowledge.
    def ack_alone(delivery)
      delivery.message.ack
      release([delivery])
    rescue StandardError => e
      fail_delivery(delivery, e)
    end

    def fail_delivery(delivery, error)
      @failures.record(delivery, error)
    ensure
      release([delivery])
    end

    def release(batch)
      @leases.remove(batch)
      @mutex.synchronize do
        @in_flight_count -= batch.size
        @released.broadcast
      end
    end
  end

  private_constant :MessageProcessor
end

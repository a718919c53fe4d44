# frozen_string_literal: true

# The messages that a worker has in flight, and their leases.
module Idem
  # One delivery of a message. Its times are those of the monotonic clock.
  class Delivery
    # The most messages that one call of the server takes.
    MAX_BATCH = 10_000

    attr_reader :message, :limiter, :started_at
    attr_accessor :lease_until

    # True once ack has been called, which follows the external call. No later error can mean that it had no effect.
    attr_accessor :sent

    def self.now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

    # Calls try_ack_all or try_extend_all, and returns the deliveries that it has lost.
    def self.find_lost(db, function, queue, batch, *arguments)
      rows = Database.rows(db, function, [queue, *get_id_arrays(batch), *arguments], {})
      select_by_ids(batch, rows.map(&:values))
    end

    def self.get_id_arrays(batch) = batch.map(&:id).transpose

    def self.select_by_ids(batch, ids)
      id_set = ids.to_set
      ids.empty? ? [] : batch.select { |delivery| id_set.include?(delivery.id) }
    end

    def initialize(message, limiter, started_at, lease)
      @message = message
      @limiter = limiter
      @started_at = started_at
      @lease_until = started_at + lease
      message.instance_variable_set(:@delivery, self)
    end

    def id = [message.key, message.attempt]

    def record_extension(lease)
      @lease_until = Delivery.now + lease.to_f
    end

    def abort = message.instance_variable_set(:@aborted, true)
  end

  # Extends the leases of running deliveries, and aborts those that are lost or have timed out.
  # An extension can block on the network, so another thread watches the clock.
  class LeaseKeeper
    def initialize(queue, lease, timeout)
      @queue = queue
      @lease = lease
      @timeout = timeout.to_f
      @interval = [lease.to_f / 8, @timeout / 8, 1].min
      @deliveries = Set.new.compare_by_identity
      @mutex = Mutex.new
      @stop_requested = ConditionVariable.new
      @threads = []
      @stopping = false
    end

    def start(extends_leases:)
      @threads << start_thread { |deliveries, now| abort_overdue(deliveries, now) }
      @threads << start_thread { |deliveries, now| extend_leases(deliveries, now) } if extends_leases
    end

    def stop
      @mutex.synchronize do
        @stopping = true
        @stop_requested.broadcast
      end
      @threads.each(&:join)
    end

    def add(batch) = @mutex.synchronize { @deliveries.merge(batch) }

    def remove(batch) = @mutex.synchronize { @deliveries.subtract(batch) }

    def include?(delivery) = @mutex.synchronize { @deliveries.include?(delivery) }

    private

    def start_thread
      Thread.new do
        until @stopping
          @mutex.synchronize { @stop_requested.wait(@mutex, @interval) unless @stopping }
          yield @mutex.synchronize { @deliveries.to_a }, Delivery.now
        end
      end
    end

    def abort_all(batch)
      remove(batch)
      batch.each(&:abort)
    end

    # An expired lease can still be extended, until another worker takes the message.
    def abort_overdue(deliveries, now)
      abort_all(deliveries.select { |delivery| now >= delivery.started_at + @timeout })
      deliveries.select { |delivery| now >= delivery.lease_until }.each(&:abort)
    end

    def extend_leases(deliveries, now)
      lease = @lease.to_f
      batch = deliveries.select { |delivery| delivery.lease_until - now <= lease * 2 / 3 }.first(Delivery::MAX_BATCH)
      return if batch.empty?

      # The running blocks may hold every connection of the pool.
      abort_all(Database.with_own_connection { |db| Delivery.find_lost(db, :try_extend_all, @queue, batch, @lease) })
      batch.each { |delivery| delivery.lease_until = [delivery.lease_until, now + lease].max }
    rescue StandardError => e
      Idem.report(e)
    end
  end

  private_constant :Delivery, :LeaseKeeper
end

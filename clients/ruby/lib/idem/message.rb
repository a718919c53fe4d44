# frozen_string_literal: true

module Idem
  # Raise this from a worker's block to delay the message before anything was sent. It uses no try.
  class Postponed < StandardError
    attr_reader :delay

    def initialize(delay)
      @delay = delay
      super("postponed for #{delay.inspect}")
    end
  end

  # A message that a worker has taken from a queue.
  class Message
    # The last failure is in error, for on_dead only.
    attr_reader :key, :lane, :attempt, :tries, :error

    def initialize(queue, row)
      @queue = queue
      @key, @lane, @attempt, @tries, @in_doubt, @error = row.values_at(:key, :lane, :attempt, :tries, :in_doubt, :error)
      @json = row.fetch(:json) { row[:payload].to_json }
      @acked = @aborted = false
    end

    # Its hashes have symbols as keys.
    def payload
      @payload ||= JSON.parse(@json || 'null', symbolize_names: true, max_nesting: false)
    end

    # May an earlier delivery have made its external call? Then ask the provider before making it again.
    def in_doubt? = @in_doubt

    # Is the lease lost, or has the timeout passed? A long job should check this, and raise.
    def aborted? = @aborted

    def acked? = @acked

    # Marks the message as done, in one transaction with the block's writes.
    def ack(result = nil)
      @delivery&.sent = true
      with_connection do
        Database.transaction do
          yield if block_given?
          Idem.call(:ack, @queue, key, attempt, result&.to_json)
        end
      end
      @acked = true
    end

    # Gives the message a new lease, which the worker does not shorten.
    def extend_lease(lease)
      with_connection { Database.commit_call(:extend, @queue, key, attempt, lease) }
      @delivery&.record_extension(lease)
      nil
    end

    private

    def with_connection(&) = @delivery ? @delivery.limiter.with_connection(&) : yield
  end
end

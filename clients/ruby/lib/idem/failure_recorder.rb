# frozen_string_literal: true

# The failures of a worker's block.
module Idem
  # Postpones or nacks a message, according to the error that its delivery raised.
  class FailureRecorder
    def initialize(queue, limiter, deaths)
      @queue = queue
      @limiter = limiter
      @deaths = deaths
    end

    def record(delivery, error)
      message = delivery.message
      return postpone(message, error.delay) if error.is_a?(Postponed) && !delivery.sent

      Idem.report(error)
      nack(message, error, sent: delivery.sent) unless message.acked? || error.is_a?(ClaimLost)
    rescue StandardError => e
      Idem.report(e)
    end

    def postpone(message, delay) = call(:postpone, message, delay)

    private

    def nack(message, error, sent:)
      dead = error.is_a?(Declined)
      in_doubt = sent || !(dead || error.is_a?(NotSent))
      reason = "#{error.class}: #{error.message.dup.force_encoding(Encoding::UTF_8).scrub.delete("\0")}"
      call(:nack, message, reason.truncate(1000), in_doubt:, dead:)
      @deaths.handle_all
    end

    def call(function, message, *arguments, **named)
      @limiter.with_connection { Idem.call(function, @queue, message.key, message.attempt, *arguments, **named) }
    end
  end

  private_constant :FailureRecorder
end

# frozen_string_literal: true

# Compensation for dead messages.
module Idem
  # Runs on_dead for a queue's unhandled deaths, including those of other workers.
  class DeathHandler
    MAX_DEATHS_PER_CHECK = 100

    def initialize(options, limiter)
      @options = options
      @limiter = limiter
      @next_check_at = 0
    end

    def check_due? = Delivery.now >= @next_check_at

    def handle_all
      @next_check_at = Delivery.now + @options.poll.to_f
      return unless @options.on_dead

      @limiter.with_connection do
        Idem.rows(:dequeue_dead, @options.queue, @options.lease, MAX_DEATHS_PER_CHECK).each do |row|
          handle_one(Message.new(@options.queue, row))
        end
      end
    end

    private

    def handle_one(message)
      Database.transaction do |db|
        Idem.call(:ack_dead, @options.queue, message.key, message.attempt)
        @options.on_dead.call(message)
        # If on_dead rescued a database error, COMMIT would roll back in silence. This raises.
        db.execute('SELECT', 'idem')
      end
    rescue StandardError => e
      Idem.report(e)
    end
  end

  private_constant :DeathHandler
end

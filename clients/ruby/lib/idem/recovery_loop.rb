# frozen_string_literal: true

# The loop of Idem.recover.
module Idem
  # Repeats a step until SIGTERM or SIGINT, whatever errors that raises. It pauses after a step that found nothing.
  class RecoveryLoop
    def initialize(pause)
      @pause = pause
      @stopping = false
    end

    def run(&)
      previous = %w[TERM INT].to_h { |signal| [signal, trap(signal) { @stopping = true }] }
      step(&) || sleep(@pause) until @stopping
    ensure
      previous&.each { |signal, handler| trap(signal, handler) }
    end

    private

    def step
      yield
    rescue StandardError => e
      Idem.report(e)
      nil
    ensure
      # The pool checks a connection when it hands it out, and replaces one that is broken.
      Database.release_connection
    end
  end

  private_constant :RecoveryLoop
end

# frozen_string_literal: true

require 'timeout'

# The external steps of workflows.
module Idem
  # What an inquiry returns if the call did not happen and no longer can.
  NEVER_HAPPENED = Object.new.freeze

  # The tries of one call to another system. With stores_result false, a result leaves the step open.
  class ExternalStep
    attr_reader :name

    def initialize(run, name, call:, inquire:, idempotent: false, max_tries: 1, stores_result: true)
      @run = run
      @name = name
      @call = call
      @inquire = inquire
      @idempotent = idempotent
      @max_tries = max_tries
      @stores_result = stores_result
    end

    # Returns the step's stored outcome, as a row.
    def run(timeout)
      raise ArgumentError, "the step #{@name} needs either inquire: or idempotent: true" if @inquire.nil? != @idempotent

      @run.claim_key
      loop do
        row = try_once(timeout)
        raise NotSent, row[:error] if row[:outcome] == 'suspend'
        return row unless row[:outcome] == 'retry'

        Database.release_connection
        sleep row[:retry_after]
      end
    end

    private

    def try_once(timeout)
      step = @run.commit_step(:begin_step, @name, @idempotent ? 'idempotent' : 'external')
      return step unless %w[run inquire].include?(step[:outcome])

      Database.release_connection
      report = renew_lease_during(step[:renew_after], timeout) { ask_provider(step[:reference], step[:outcome]) }
      return { outcome: 'done' } if report.first == 'done' && !@stores_result

      @run.commit_step(:finish_step, @name, *report, @max_tries)
    end

    # Calls or inquires. Returns what is certain, and raises whatever leaves the step in doubt.
    def ask_provider(reference, action)
      result = action == 'inquire' ? inquire(reference) : @call.call(reference)
      result.equal?(NEVER_HAPPENED) ? ['not_sent', nil, 'The call never happened.'] : ['done', result.to_json, nil]
    rescue Declined, NotSent => e
      # From an inquiry, NotSent says only that the question was not sent.
      raise if action == 'inquire' && e.is_a?(NotSent)

      Run.report_failure(e)
    end

    # A lookup that found nothing must not pass for the result of a call that succeeded.
    def inquire(reference)
      @inquire.call(reference) or raise TypeError, 'inquire must return a result or NEVER_HAPPENED, not nil or false'
    end

    def renew_lease_during(interval, timeout, &)
      arguments = [*@run.step_arguments, timeout]
      pool = Database.pool
      ended = Concurrent::Event.new
      Thread.new { loop { break if ended.wait(interval) || !renew_lease(pool, arguments) } }
      # In recovery, a callback that never returns would block every other run.
      @run.recovery? ? Timeout.timeout(timeout.to_f, &) : yield
    ensure
      ended&.set
    end

    # Returns whether to renew again. After an error the lease may still be ours.
    def renew_lease(pool, arguments)
      pool.with_connection { |db| Database.rows(db, :renew_step, arguments, {}).first[:renew_step] }
    rescue StandardError => e
      Idem.report(e)
      true
    end
  end

  private_constant :ExternalStep
end

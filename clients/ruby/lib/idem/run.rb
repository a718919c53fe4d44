# frozen_string_literal: true

require_relative 'external_step'
require_relative 'response'
require_relative 'run_start'

module Idem
  # One execution of a workflow's block, which is given this as its context. The server decides what each step
  # does. Results are stored as JSON, and returned as JSON has them, with symbols as keys.
  class Run
    include RunStart

    # The scope, key and attempt, once the key is claimed.
    attr_reader :owner

    attr_writer :inquire_after

    def self.copy_json(value) = JSON.parse(value.to_json, symbolize_names: true)

    # Returns the outcome, result and error with which a Declined or a NotSent is reported.
    def self.report_failure(error) = [error.is_a?(Declined) ? 'declined' : 'not_sent', nil, to_text(error.message)]

    # PostgreSQL's text has no NUL and no invalid byte.
    def self.to_text(message) = message.encode(Encoding::UTF_8, invalid: :replace, undef: :replace).scrub.delete("\0")

    # start is the function that claims the key, with its arguments. Recovery passes owner instead.
    def initialize(options, start: nil, owner: nil)
      @options = options
      @inquire_after = options[:inquire_after]
      @start = start
      @owner = owner
      @step_count = 0
    end

    # Commits the block's writes together with its value, once. The block is given the step's reference.
    def run_transaction(name, &)
      run_step(name) do
        raise ArgumentError, "the step #{name} cannot commit inside another transaction" if Database.in_transaction?

        next transact(name.to_s, &) if @owner

        commit_claim(:transaction) { |db, owner, reference| store_result(db, owner, name.to_s, yield(reference)) }
      end
    end

    # Calls another system, outside any transaction. Both callables are given the step's reference.
    def call_external(name, call:, inquire: nil, idempotent: false, max_tries: 5)
      run_external(ExternalStep.new(self, name.to_s, call:, inquire:, idempotent:, max_tries:))
    end

    # The methods below are for the package itself.

    def run_external(step) = run_step(step.name) { step.run(@options[:timeout]) }

    # A first step that has no writes, and so can commit on a connection of its own.
    def store_first_step(name, value)
      run_step(name) { commit_claim(:commit_transaction) { |db, owner| store_result(db, owner, name, value) } }
    end

    # Returns the row of a response. An error before the key is claimed is raised, and a later one suspends the run.
    def execute
      yield self
    rescue StandardError => e
      cause = @interruption || e
      return cause.row if cause.is_a?(Duplicate)
      raise cause unless @owner

      suspend(Run.to_text("#{cause.class}: #{cause.message}")).merge(cause:)
    end

    # Ends the run, in one transaction with the writes of the block, if there is one.
    def finish(report, forget: false)
      check_idle('the workflow ended')
      arguments = [*claim_key, @step_count, *report, Rack::Utils.status_code(@options[:status]), forget]
      return Database.commit_call(:finish_workflow, *arguments) unless block_given?

      Database.transaction do
        yield
        Idem.call(:finish_workflow, *arguments)
      end
    end

    def claim_key = @owner || commit_claim(:commit_transaction) { |_db, owner| owner }

    def recovery? = @start.nil?

    # The arguments with which a function about the current step starts.
    def step_arguments = [*@owner, @step_count]

    def commit_step(function, *arguments) = Database.commit_call(function, *step_arguments, *arguments)

    private

    # If this fails, recovery takes the run when its lease expires, so the error must not pass for a failed run.
    def suspend(message)
      Database.commit_call(:suspend_workflow, *@owner, message, @inquire_after)
    rescue StandardError => e
      Idem.report(e)
      response = Response.problem(504, 'in_doubt', 'The result is not known yet. Retry with the same Idempotency-Key.')
      { **response.to_h, outcome: 'in_doubt', headers: response.headers.merge('Retry-After' => '1') }
    end

    # Only a stored outcome reaches the workflow as a result, a Declined or a NotSent.
    def run_step(name, &)
      check_idle("the step #{name} began")
      @step_count += 1
      row = track_step(name, &)
      return Run.copy_json(row[:result]) if row[:outcome] == 'done'

      raise row[:outcome] == 'declined' ? Declined : NotSent, row[:error].to_s
    end

    # @interruption is raised by every later step, so that no rescue can continue the run.
    def track_step(name)
      @step_running = true
      yield
    rescue StandardError => e
      @interruption ||= e
      raise "the step #{name} has no outcome" if e.is_a?(Declined) || e.is_a?(NotSent)

      raise
    ensure
      @step_running = false
    end

    def check_idle(event)
      @interruption ||= RuntimeError.new("#{event} while a step was running: run one step at a time") if @step_running
      raise @interruption if @interruption
    end

    def transact(name)
      Database.transaction do |db|
        step = Idem.call(:begin_step, *step_arguments, name)
        step[:outcome] == 'run' ? store_result(db, @owner, name, yield(step[:reference])) : step
      end
    rescue Declined => e
      commit_step(:finish_step, name, *Run.report_failure(e))
    end

    def store_result(db, owner, name, value)
      Database.rows(db, :finish_step, [*owner, @step_count, name, 'done', value.to_json], {}).first
    end
  end
end

# frozen_string_literal: true

require_relative 'claim'
require_relative 'workflow'

# The one-call shorthand.
module Idem
  # What the block of an outside_call, or of its recovery, is given.
  class OutsideClaim < Claim
    # What was stored for whoever may have to finish the request: the state, with symbols as keys, and the step.
    attr_reader :state, :step

    # How many owners the key has had, and the response once it is stored.
    attr_reader :tries, :response

    # In recovery, the result that resolve_step() gave the call, or else nil.
    attr_accessor :result

    def initialize(run, state:, step: nil, tries: 1)
      super(%i[scope key attempt].zip(run.owner).to_h)
      @run = run
      @state = Run.copy_json(state)
      @step = step
      @tries = tries
    end

    # Stores the block's value as the JSON response, in one transaction with the block's writes.
    def complete(status: 200, headers: {})
      @response = Database.transaction do
        step = Idem.call(:finish_step, *@run.step_arguments, 'call')
        raise Declined, step[:error] unless step[:outcome] == 'done' # resolve_step() declined the call first.

        begin
          store(Response.json(yield, status:, headers:))
        rescue Declined, NotSent => e
          raise "the call is done, but the block of complete raised #{e.class}"
        end
      end
    end

    # Frees the key when the block ends, because the call did nothing. After a checkpoint it needs forget: true.
    def abandon(forget: false)
      @abandoned = forget || step.nil?
      nil
    end

    def abandoned? = @abandoned

    # Commits how far the work has got, for a successor to go on from.
    def checkpoint(step, state: nil, lease: nil)
      Database.commit_call(:checkpoint, *@run.owner, step&.to_s, state: state&.to_json, lease:)
      @step = step&.to_s || @step
      @run.inquire_after = lease if lease
      nil
    end
  end

  # A workflow of a transaction, an external call and a transaction. Its block makes the call, or in recovery asks
  # about it, and completes the claim.
  class OutsideCall < Workflow
    def initialize(name, on_failure: nil, **options, &block)
      super(name, **options, &block)
      @on_failure = on_failure
    end

    private

    def one_call? = true
    def encode_input(_state) = nil

    def execute_body(run, state)
      call_and_finish(run, OutsideClaim.new(run, state: prepare(run, state)))
    end

    def prepare(run, state)
      state.is_a?(Proc) ? run.run_transaction('prepare') { state.call } : run.store_first_step('prepare', state)
    end

    def recover_run(run, taken)
      state = run.run_transaction('prepare') { raise 'the run has no state' }
      claim = OutsideClaim.new(run, state: taken[:state] || state, **taken.slice(:step, :tries))
      call_and_finish(run, claim)
    end

    def call_and_finish(run, claim)
      ask = ->(_reference) { run_block(claim) }
      begin
        claim.result = run.run_external(ExternalStep.new(run, 'call', call: ask, inquire: ask, stores_result: false))
      rescue Declined, NotSent => e
        return finish_failure(run, claim, e)
      end
      { outcome: 'done', response: claim.response || complete_resolved_call(run, claim) }
    end

    # resolve_step() gave the call its result. A route's block would repeat the call, so only recovery runs again.
    def complete_resolved_call(run, claim)
      raise 'resolve_step() gave the call its result' unless run.recovery?

      run_block(claim)
      claim.response || raise('the call is done, and the block abandoned it')
    end

    def finish_failure(run, claim, error)
      undo = @on_failure && -> { @on_failure.call(claim.state, error) }
      run.finish(Run.report_failure(error), forget: error.is_a?(NotSent), &undo)
    end

    def run_block(claim)
      @body.call(claim)
      return true if claim.response

      claim.abandoned? ? NEVER_HAPPENED : raise(ArgumentError, 'the block of outside_call did not complete its claim')
    rescue StandardError => e
      raise 'the call was not sent, but an earlier checkpoint was' if e.is_a?(NotSent) && claim.step
      raise unless claim.response

      Idem.report(e)
      true
    end
  end

  private_constant :OutsideCall
end

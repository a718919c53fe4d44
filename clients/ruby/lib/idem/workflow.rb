# frozen_string_literal: true

require_relative 'key_waiter'
require_relative 'recovery_loop'
require_relative 'run'

# Defining a workflow, and running it for a key, for an HTTP request or in recovery.
module Idem
  # A run has no result: its key has another input (422), or it is unfinished (409 or 504).
  class WorkflowError < StandardError
    attr_reader :status, :code

    def initialize(status, code, detail)
      super(detail)
      @status = status
      @code = code
    end
  end

  # A block of a context and an input. After a crash it runs again from the top.
  class Workflow
    DEFAULTS = { lease: 1.minute, timeout: 5.minutes, inquire_after: nil, ttl: 24.hours, wait: nil, status: 200 }.freeze

    attr_reader :name

    def initialize(name, **options, &body)
      options.assert_valid_keys(*DEFAULTS.keys)
      @name = name.to_s
      @options = DEFAULTS.merge(options)
      @body = body
    end

    # Returns the run's result, which is the same for every duplicate.
    def run(key, input, caller)
      row = start_run([:start_workflow, name, key, input.to_json, *@options.values_at(:lease, :ttl), caller],
                      1.minute, input)
      text = row[:body].dup.force_encoding(Encoding::UTF_8).scrub
      row[:status] < 400 ? parse_body(text) : raise(build_error(row[:status], text), cause: row[:cause])
    end

    # Returns the row of the response. request_arguments are the caller and the five arguments about the request.
    def serve(request_arguments, input)
      start = [:start_workflow_http, name, *request_arguments, encode_input(input), *@options.values_at(:lease, :ttl)]
      start_run(start, KeyWaiter::DEFAULT_WAIT, input).tap { |row| Idem.report(row[:cause]) if row[:cause] }
    end

    # Takes over one run that is due, and returns whether there was one.
    def recover_one?
      taken = Database.commit_call(:recover_workflow, name, @options[:lease], one_call?) or return false
      run = Run.new(@options, owner: taken.values_at(:scope, :key, :attempt))
      row = run.execute { recover_run(run, taken) }
      Idem.report(row[:cause]) if row[:cause]
      true
    end

    private

    def one_call? = false
    def encode_input(input) = input.to_json
    def recover_run(run, taken) = execute_body(run, taken[:input])

    # If another process has the key, or takes it over, this waits for its response.
    def start_run(start, default_wait, input)
      KeyWaiter.new(@options[:wait] || default_wait, releases_connection: true).retry_claim do
        run = Run.new(@options, start:)
        row = run.execute { execute_body(run, input) }
        row = row.except(:cause).merge(%i[scope key].zip(run.owner).to_h, lost: true) if row[:cause].is_a?(ClaimLost)
        row[:outcome] == 'in_doubt' && !row[:cause] ? row.merge(outcome: 'in_progress') : row
      end
    end

    def execute_body(run, input)
      report = begin
        ['done', @body.call(run, Run.copy_json(input)).to_json, nil]
      rescue Declined, NotSent => e
        run.owner ? Run.report_failure(e) : raise
      end
      run.finish(report)
    end

    # redact() leaves an empty body, and an operator can store any text with idem.complete().
    def parse_body(text)
      JSON.parse(text, symbolize_names: true)
    rescue JSON::ParserError
      text.presence
    end

    def build_error(status, text)
      problem = { detail: text, **Hash.try_convert(parse_body(text)).to_h }
      failure = { 402 => Declined, 503 => NotSent }[status]
      failure ? failure.new(problem[:detail]) : WorkflowError.new(status, *problem.values_at(:code, :detail))
    end
  end

  class << self
    # Takes lease, timeout, inquire_after, ttl, wait and status. The block's side effects belong in its steps.
    def define_workflow(name:, **options, &body) = Workflow.new(name, **options, &body)

    def run_workflow(workflow, key, input = nil, caller: nil)
      # The to_s of any other object, such as a record, could differ between retries.
      raise TypeError, "key must be an id, not a #{key.class}" unless key in String | Symbol | Integer

      workflow.run(key.to_s, input, caller && Claim.identify(caller))
    end

    # Finishes the workflow's runs that are due, until SIGTERM or SIGINT. Given the name of an outside_call, it
    # yields each claim in doubt instead, for the block to complete or abandon.
    def recover(workflow, poll: 1.second, **options, &inquiry)
      workflow = OutsideCall.new(workflow, **options, &inquiry) unless workflow.is_a?(Workflow)
      RecoveryLoop.new(poll).run { workflow.recover_one? }
    end
  end
end

# frozen_string_literal: true

require_relative 'key_waiter'

module Idem
  # The `idempotent` macro, `idempotent_workflow` and `outside_call`, for every controller.
  module Controller
    extend ActiveSupport::Concern

    KEEP = [200..399, 402].freeze
    SAFE_METHODS = %w[GET HEAD OPTIONS].freeze

    # Leaves a transaction with a response that is sent but not kept.
    class Undo < StandardError; end
    private_constant :Undo

    included do
      class_attribute :idempotent_actions, default: {}, instance_accessor: false, instance_predicate: false

      # A duplicate is answered as if by a before_action, so the after_actions do not run for it again.
      around_action { |_controller, action| catch(:idem_answered, &action) }

      rescue_from ErrorWithStatus do |error|
        condition, status = ErrorWithStatus.get_entry(error)
        Idem.report(error) if status > 500
        idem_send Response.problem(status, condition)
      end

      rescue_from MissingCaller do |error|
        logger&.warn(error.message)
        idem_send Response.problem(401, 'no_caller', 'This request needs authentication.')
      end
    end

    # What a controller's class gains.
    module ClassMethods
      # Makes these actions run once for each Idempotency-Key of a caller, after all their before_actions.
      def idempotent(action, *others, caller: :current_user, keep: KEEP, **options)
        options.assert_valid_keys(:ttl, :wait)
        keep = Array.wrap(keep).map { |item| item.is_a?(Range) ? item : [Rack::Utils.status_code(item)] }
        rule = { caller:, keep:, **options }
        self.idempotent_actions = idempotent_actions.merge([action, *others].to_h { |name| [name.to_s, rule] })
      end
    end

    private

    # Runs a workflow under the request's Idempotency-Key, and renders its response.
    def idempotent_workflow(workflow, input, caller: current_user)
      raise ArgumentError, 'an action with a workflow or an outside_call must not be idempotent too' if idem_rule

      row = workflow.serve(Claim.arguments(caller, request), input)
      idem_answer_duplicate(row) unless row.key?(:cause) || %w[done declined not_sent].include?(row[:outcome])
      idem_send row[:response] || Response.stored(row)
    rescue Declined => e
      idem_send Response.problem(402, 'declined', e.message)
    end

    # Commits a claim, and yields it to a block that makes the call and completes it. If state is a lambda, it runs
    # in the claim's transaction, and can reject the request by rendering.
    def outside_call(name, state:, caller: current_user, **options, &work)
      prepare = -> { state.call.tap { raise Undo if performed? } }
      idempotent_workflow(OutsideCall.new(name, **options, &work), state.is_a?(Proc) ? prepare : state, caller:)
    rescue Undo
      nil
    end

    def idem_rule = self.class.idempotent_actions[action_name]

    # Rails calls this between the before_actions and the after_actions.
    def send_action(...)
      rule = idem_rule
      rule && !SAFE_METHODS.include?(request.request_method) ? idem_run(**rule) { super } : super
    end

    def idem_run(caller:, keep:, wait: KeyWaiter::DEFAULT_WAIT, **options, &action)
      raise ArgumentError, 'ActionController::Live would answer before the commit' if is_a?(ActionController::Live)

      who, *arguments = Claim.arguments(caller.is_a?(Proc) ? instance_exec(&caller) : send(caller), request)
      arguments.unshift("request #{who}")
      row = KeyWaiter.new(wait).retry_claim { idem_claim_and_run(arguments, options, keep, action) }
      idem_answer_duplicate(row) if row
    end

    # Returns the row of claim_http, or nil if the action's response was rolled back.
    def idem_claim_and_run(arguments, options, keep, action)
      idem_transaction do |headers|
        Idem.call(:claim_http, *arguments, **options).tap do |claimed|
          idem_first_time(Claim.new(claimed), keep, headers, &action) unless claimed[:status]
        end
      end
    end

    def idem_first_time(claim, keep, headers_before)
      yield
      head :no_content unless performed?
      raise Undo unless keep.any? { |statuses| statuses.include?(response.status) }

      claim.store(Response.rendered(response, headers_before))
    end

    # If the transaction fails, what was rendered is taken back, so that rescue_from can render afresh.
    def idem_transaction
      headers = response.headers.to_h.dup
      Database.transaction { yield headers }
    rescue Undo
      nil
    rescue StandardError
      response.headers.replace(headers)
      response.reset_body!
      @_response_body = nil
      raise
    end

    # The whole body is needed before the commit, so `render stream: true` renders as usual.
    def _process_options(options)
      options.delete(:stream) if idem_rule
      super
    end

    def idem_answer_duplicate(row)
      return unless row[:status]

      idem_send Response.stored(row)
      throw :idem_answered
    end

    def idem_send(answer)
      answer.headers.each { |name, value| response.headers[name] = value }
      self.status = answer.status
      self.response_body = answer.body
    end
  end
end

# frozen_string_literal: true

require_relative 'sqlstates'

# The exceptions.
module Idem
  # One of idem's own errors.
  class Error < ActiveRecord::StatementInvalid
    def sqlstate = cause.result.error_field(PG::PG_DIAG_SQLSTATE)

    # The error's name, such as "insufficient_funds".
    def condition = SQLSTATES.dig(sqlstate, 0) || sqlstate
    alias code condition

    # The HTTP status to respond with.
    def status = SQLSTATES.dig(sqlstate, 1) || 500
  end

  # Matches each database error that has a status other than 500 in idem.errors, whatever its class.
  # A serialization failure, for example, stays an ActiveRecord::SerializationFailure.
  module ErrorWithStatus
    def self.===(error) = get_entry(error).last != 500

    # Returns the condition name and the HTTP status of any exception.
    def self.get_entry(error)
      cause = error.cause if error.is_a?(ActiveRecord::StatementInvalid)
      sqlstate = cause.result&.error_field(PG::PG_DIAG_SQLSTATE) if defined?(PG::Error) && cause.is_a?(PG::Error)
      SQLSTATES.fetch(sqlstate, [nil, 500])
    end
  end

  ERRORS = {
    '23I01' => IllegalTransition = Class.new(Error),
    '23I02' => RepeatedTransition = Class.new(Error),
    '23I03' => StaleWrite = Class.new(Error),
    '23I04' => PreconditionRequired = Class.new(Error),
    '23I05' => AppendOnly = Class.new(Error),
    '23I06' => ExclusiveFact = Class.new(Error),
    '23I07' => KeyMismatch = Class.new(Error),
    '23I08' => ClaimLost = Class.new(Error),
    '23I09' => LeaseLost = Class.new(Error),
    '23I10' => InsufficientFunds = Class.new(Error),
    '23I11' => TransferRefused = Class.new(Error),
    '23I12' => ClaimUnfinished = Class.new(Error)
  }.freeze

  # Raise this when the other party of an outside call has refused it for good.
  class Declined < StandardError; end

  # Raise this when an outside call has certainly done nothing, so that it may be tried again.
  class NotSent < StandardError; end

  # An idempotent action was reached without a caller.
  class MissingCaller < StandardError; end

  # A block that had to commit was left early, and was rolled back.
  class RolledBack < StandardError; end

  # Makes ActiveRecord raise Idem::Error, whichever statement fails.
  module ErrorTranslation
    private

    def translate_exception(exception, message:, sql:, binds:)
      sqlstate = exception.result&.error_field(PG::PG_DIAG_SQLSTATE) if exception.is_a?(PG::Error)
      sqlstate&.start_with?('23I') ? ERRORS.fetch(sqlstate, Error).new(message, sql:, binds:) : super
    end
  end

  # For an error that is handled here, but that somebody should see.
  def self.report(error)
    ActiveRecord::Base.logger ? ActiveRecord::Base.logger.error(error.full_message) : warn(error.full_message)
    ActiveSupport.error_reporter&.report(error, handled: true) if ActiveSupport.respond_to?(:error_reporter)
  end
end

# frozen_string_literal: true

require 'strscan'

module Idem
  # Finds statements that end a transaction. The test cases, which the other packages share, are in
  # clients/suite/transaction_control.json.
  module Statements
    QUOTED = /[eE]'(?>[^'\\]+|\\.|'')*'|'[^']*'|"[^"]*"|(\$(?:\w|[^[:ascii:]])*\$).*?\1/m
    WORD_OR_CHARACTER = /(?:\w|[^[:ascii:]])(?:[\w$]|[^[:ascii:]])*|./m
    FUNCTION_BODY = /\bBEGIN\s+ATOMIC\b(?:\s*|.*?;\s*)END\b/im
    TRANSACTION_END = /(?:\A|;)\s*(COMMIT | END | ABORT | PREPARE\s+TRANSACTION |
                                   ROLLBACK(?!(?:\s+(?:WORK|TRANSACTION))?\s+TO\b))\b/ix
    SINGLE_QUERY = /\A\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH)\b[^;]*\z/i

    module_function

    # Raises if any statement in sql would end the current transaction.
    def reject_transaction_end(sql)
      bytes = sql.b
      return if bytes.match?(SINGLE_QUERY)

      command = strip_literals(bytes).gsub(FUNCTION_BODY, '?')[TRANSACTION_END, 1]
      return unless command

      raise ActiveRecord::ActiveRecordError, "#{command.upcase} is not allowed in a transaction that pg-idem " \
                                             'manages. Return to commit, raise to roll back, or use a savepoint.'
    end

    # Replaces each comment with a space, and each quoted token with a question mark.
    def strip_literals(sql)
      scanner = StringScanner.new(sql)
      stripped = String.new
      stripped << read_token(scanner) until scanner.eos?
      stripped
    end

    def read_token(scanner)
      return '?' if scanner.skip(QUOTED)
      return ' ' if scanner.skip(/--[^\n\r]*/)
      return scanner.scan(WORD_OR_CHARACTER) unless scanner.skip(%r{/\*})

      depth = 1 # Block comments nest.
      depth += scanner.matched == '/*' ? 1 : -1 while depth.positive? && scanner.skip_until(%r{/\*|\*/})
      ' '
    end
  end

  # Prevents the application's code from ending a transaction that this package has opened around it.
  module TransactionGuard
    # Runs the block, during which this connection rejects COMMIT and ROLLBACK before it sends them.
    def idem_guard_transaction
      was_guarded = @idem_guarded
      @idem_guarded = true
      yield
    ensure
      @idem_guarded = was_guarded
    end

    private

    # ActiveRecord sends every statement from within this method.
    def log(sql, *, **)
      Statements.reject_transaction_end(sql) if @idem_guarded && sql.is_a?(String)
      super
    end
  end

  private_constant :Statements
end

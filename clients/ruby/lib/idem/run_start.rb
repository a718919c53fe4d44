# frozen_string_literal: true

module Idem
  # The part of Run that claims its key, by calling @start, and sets @owner.
  module RunStart
    # Ends the block of a request whose key another request has claimed.
    class Duplicate < StandardError
      attr_reader :row

      def initialize(row)
        super('this workflow has been started with this key already')
        @row = row
      end
    end
    private_constant :Duplicate

    private

    # Claims the key in a transaction of Database's method transaction_kind, which commits with the block's writes.
    def commit_claim(transaction_kind)
      committing = nil
      result = Database.public_send(transaction_kind) do |db|
        row = Database.rows(db, @start.first, @start.drop(1), {}).first
        raise Duplicate, row unless row[:outcome] == 'new'

        owner = row.values_at(:scope, :key, :attempt)
        yield(db, owner, row[:reference]).tap { committing = owner }
      end
      result.tap { @owner = committing }
    rescue StandardError
      # An after_commit callback, or a lost connection, raises though the claim has committed.
      @owner = committing if committing && may_be_claimed?(committing)
      raise
    end

    def may_be_claimed?(owner)
      Database.commit_call(:peek, *owner.first(2))[:outcome] != 'unknown'
    rescue StandardError
      true
    end
  end
end

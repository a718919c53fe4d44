# frozen_string_literal: true

require 'weakref'

module Idem
  # What models need on a table that has a guard.
  module Model
    # Joins a transaction as a record would. After a rollback, the next writer would be given the version
    # that the record has. So the record gets one that no row has, and is stale until it is reloaded.
    class RaisedVersion
      def initialize(record)
        @record = WeakRef.new(record)
      end

      def trigger_transactional_callbacks? = false
      def before_committed!; end
      def committed!(**); end

      def rolledback!(**)
        record = @record.__getobj__
        record[record.class.locking_column] = -1 unless record.frozen? || record.new_record?
      rescue WeakRef::RefError
        nil
      end
    end
    private_constant :RaisedVersion

    # As update!, but it writes these columns even if they seem unchanged. So a state machine
    # also refuses a duplicate that loaded the record after the first request had saved it.
    def transition!(**states)
      states.each_key { |column| public_send("#{column}_will_change!") }
      update!(states)
    end

    # This UPDATE does not name the version, so a version guard adds 1 to it, and so must we.
    # Reading the stored version instead could fetch somebody else's, and let a stale save through.
    def update_columns(attributes)
      super.tap do |updated|
        idem_version_raised
        column = self.class.locking_column
        next unless updated && locking_enabled? && has_attribute?(column)
        next if attributes.stringify_keys.key?(column) || !Schema.versioned?(self.class)

        self[column] += 1
        clear_attribute_changes([column])
      end
    end

    def increment!(...) = super.tap { idem_version_raised }

    private

    def _update_row(...) = super.tap { idem_version_raised }

    def idem_version_raised
      return unless locking_enabled? && has_attribute?(self.class.locking_column)

      self.class.connection_pool.with_connection { |db| db.add_transaction_record(RaisedVersion.new(self)) }
    end
  end
end

# frozen_string_literal: true

module Idem
  # Applies a sender's events to a column with a state machine, in whatever order they arrive.
  class Webhook
    # `subject_column` holds the sender's id of a row. The block asks the sender for a subject's current state, and
    # is called only if two events have the same sequence.
    def initialize(scope, model:, column:, subject_column:, &fetch_state)
      raise ArgumentError, 'Idem::Webhook needs a block that fetches the current state' unless fetch_state

      @scope = scope.to_s
      @model = model
      @column = column.to_s
      @subject_column = subject_column
      @fetch_state = fetch_state
    end

    # Returns 'new', 'tied', 'replay' or 'stale'. Yields the record before each state is saved. Raises
    # Idem::IllegalTransition, and accepts nothing, for an event whose predecessor is missing.
    def apply(key:, subject:, sequence:, state:, &before_save)
      Database.transaction do
        outcome = Idem.call(:accept_event, @scope, key&.to_s, subject&.to_s, sequence)
        case outcome
        when 'new' then advance(subject, state, catch_up: false, &before_save)
        when 'tied' then advance(subject, @fetch_state.call(subject), catch_up: true, &before_save)
        end
        outcome
      end
    end

    private

    def advance(subject, state, catch_up:)
      record = @model.lock.find_or_initialize_by(@subject_column => subject)
      type = @model.type_for_attribute(@column)
      stored = type.serialize(record[@column])&.to_s if record.persisted?
      Idem.call(:plan_transitions, @model.quoted_table_name, @column, stored, state&.to_s, catch_up:).each do |step|
        record[@column] = type.deserialize(step)
        yield record if block_given?
        record.save!
      end
    end
  end
end

# frozen_string_literal: true

module Idem
  # Steps for a migration's `change`. To be reversible, a remove_ step needs the arguments of its add_ step.
  module Migration
    # Unlike enable_extension, this leaves the extension and its data alone when it is rolled back.
    def enable_idem
      reversible { |direction| direction.up { enable_extension 'idem' } }
    end

    def add_state_machine(table, column, transitions:, **options)
      guard = [idem_table(table), column.to_s]
      idem_step up: [:add_state_machine, guard, { transitions:, **options }], down: [:remove_state_machine, guard]
    end

    # Both `from` and `to` are options of add_state_machine. Name in both an option that changes.
    def change_state_machine(table, column, from:, to:)
      guard = [idem_table(table), column.to_s]
      idem_step up: [:add_state_machine, guard, to], down: [:add_state_machine, guard, from]
    end

    # Its options are `columns`, which defaults to all, and `action`, which is :raise or :log.
    def add_lost_update_guard(table, **options)
      guard = [idem_table(table)]
      idem_step up: [:add_lost_update_guard, guard, options], down: [:remove_lost_update_guard, guard]
    end

    # Both `from` and `to` are options of add_lost_update_guard.
    def change_lost_update_guard(table, from:, to:)
      guard = [idem_table(table)]
      idem_step up: [:add_lost_update_guard, guard, to], down: [:add_lost_update_guard, guard, from]
    end

    def add_version(table, column = :lock_version)
      idem_step up: [:add_version, [idem_table(table), column.to_s]], down: [:remove_version, [idem_table(table)]]
    end

    def add_ledger(table, key:)
      idem_step up: [:add_ledger, [idem_table(table), Array(key)]], down: [:remove_ledger, [idem_table(table)]]
    end

    def add_exclusion(*tables)
      guard = [tables.map { |table| idem_table(table) }]
      idem_step up: [:add_exclusion, guard], down: [:remove_exclusion, guard]
    end

    def remove_state_machine(table, column, **options) = revert { add_state_machine(table, column, **options) }
    def remove_lost_update_guard(table, **options) = revert { add_lost_update_guard(table, **options) }
    def remove_version(table, column = :lock_version) = revert { add_version(table, column) }
    def remove_ledger(table, key:) = revert { add_ledger(table, key:) }
    def remove_exclusion(*tables) = revert { add_exclusion(*tables) }

    private

    def idem_table(table) = connection.quote_table_name(proper_table_name(table, table_name_options))

    def idem_step(up:, down:) # rubocop:disable Naming/MethodParameterName
      reversible do |direction|
        direction.up { idem_run(*up) }
        direction.down { idem_run(*down) }
      end
    end

    def idem_run(function, arguments, named = {})
      say_with_time("#{function}(#{arguments.join(', ')})") { Database.rows(connection, function, arguments, named) }
    end
  end
end

# frozen_string_literal: true

require_relative 'helper'

class TestHelpTest < DatabaseTest
  FIXTURES = File.join(__dir__, 'fixtures')

  # Runs a test twice, as an application's suite would.
  def run_twice(transactional:, &body)
    suite = Class.new(ActiveSupport::TestCase) do
      include ActiveRecord::TestFixtures
      self.use_transactional_tests = transactional
      respond_to?(:fixture_paths=) ? self.fixture_paths = [FIXTURES] : self.fixture_path = FIXTURES
      fixtures :orders, :payments, :users
      define_method(:example, &body)
    end
    Minitest::Runnable.runnables.delete(suite)
    ActiveRecord::FixtureSet.reset_cache
    ActiveRecord::TestFixtures.class_variable_set(:@@already_loaded_fixtures, {}) # rubocop:disable Style/ClassVars
    2.times { assert_empty suite.new(:example).run.failures.map(&:message) }
  end

  %w[shop_test postgres].product([true, false]).each do |username, transactional|
    test "#{username} runs tests that #{transactional ? 'roll back' : 'commit'}, with fixtures" do
      use_database(username:)
      CreateShop.migrate(:up)
      run_twice(transactional:) do
        assert_equal %w[billed a], [orders(:billed).status, payments(:paid).reference]
        assert Idem.once('webhook', 'evt') { nil }
        assert Idem.call(:acquire_lease, 'bank', 1.hour)
      end
      assert_equal GUARDS, guards
      assert_not db.select_value("SELECT bool_or(condeferrable) FROM pg_constraint WHERE contype = 'f'")
    end
  end
end

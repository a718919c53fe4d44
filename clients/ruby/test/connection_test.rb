# frozen_string_literal: true

require_relative 'helper'

# What the package sends on ActiveRecord's connection, and what it keeps the application from sending.
class ConnectionTest < DatabaseTest
  STATEMENTS = JSON.load_file(File.expand_path('transaction_control.json', __dir__))

  test 'prepared_statements: false reaches exec_query, which in Rails 8 does not check the setting' do
    use_database(prepared_statements: false)
    prepare_values = []
    db.define_singleton_method(:exec_query) do |*arguments, **options|
      prepare_values << options[:prepare]
      super(*arguments, **options)
    end
    Idem.call(:peek, 'orders', 'k')
    assert_equal [false], prepare_values
  end

  test 'a token is not in the text of its statement' do
    use_database(prepared_statements: false)
    token = Idem.call(:issue_token, 'reset password', 'user:42')
    pid = db.select_value('SELECT pg_backend_pid()')
    assert_equal 'user:42', Idem.call(:check_token, 'reset password', token)[:subject]
    query = elsewhere { |other| other.select_value("SELECT query FROM pg_stat_activity WHERE pid = #{pid}") }
    assert_equal [true, false], [query.include?('check_token'), query.include?(token)]
  end

  test 'a block cannot end its transaction' do
    Idem.once('webhook', 'evt_1') do
      Order.create!
      STATEMENTS['rejected'].each do |sql|
        assert_match 'is not allowed', assert_raises(ActiveRecord::ActiveRecordError, sql) { db.execute(sql) }.message
      end
      assert_raises(ActiveRecord::ActiveRecordError) { db.commit_db_transaction }
      STATEMENTS['allowed'].each { |sql| db.execute(sql) }
      assert_equal(0, elsewhere { Order.count })
    end
    assert_equal(1, elsewhere { Order.count })
  end

  test 'a serialization failure keeps its class and has a status' do
    error = assert_raises(ActiveRecord::SerializationFailure) do
      Idem.once('webhook', 'evt_1') { db.execute('DO $$ BEGIN RAISE serialization_failure; END $$') }
    end
    assert_equal ['serialization_failure', 409], Idem::ErrorWithStatus.get_entry(error)
  end
end

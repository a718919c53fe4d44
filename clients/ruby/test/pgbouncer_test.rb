# frozen_string_literal: true

require_relative 'helper'

# ActiveRecord behind PgBouncer in transaction mode, where all clients share one backend.
class PgBouncerTest < DatabaseTest
  setup do
    @database = db.current_database
    @directory = Dir.mktmpdir
    File.chmod(0o777, @directory)
    File.write("#{@directory}/pgbouncer.ini", <<~INI)
      [databases]
      * = host=#{ENV.fetch('PGHOST')} port=#{ENV.fetch('PGPORT')} user=shop_test password=#{ENV.fetch('PGPASSWORD')}
      [pgbouncer]
      unix_socket_dir = #{@directory}
      listen_port = 6432
      auth_type = any
      pool_mode = transaction
      default_pool_size = 1
    INI
    user_option = Process.uid.zero? ? %w[-u nobody] : []
    @pid = spawn({ 'PATH' => "#{ENV.fetch('PATH')}:/usr/sbin" },
                 'pgbouncer', '-q', *user_option, "#{@directory}/pgbouncer.ini")
    Timeout.timeout(60) { sleep 0.01 until system('pg_isready', '-q', '-h', @directory, '-p', '6432') }
  end

  teardown do
    ActiveRecord::Base.remove_connection
    Process.kill('KILL', @pid)
    Process.wait(@pid)
    FileUtils.remove_entry(@directory)
  end

  test 'with prepared_statements: false, two clients handle an event once' do
    results = Array.new(2) do
      ActiveRecord::Base.establish_connection(adapter: 'postgresql', host: @directory, port: 6432,
                                              database: @database, prepared_statements: false)
      Idem.once('webhook', 'evt_1') { Order.create! }
    end
    assert_equal [true, false], results
    assert_equal [1, 0], [Order.count, db.select_value('SELECT count(*) FROM pg_prepared_statements')]
  end
end

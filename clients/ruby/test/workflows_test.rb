# frozen_string_literal: true

require_relative 'helper'

# What the shared suite cannot reach: run_workflow, programming errors, and lease renewal.
class WorkflowsTest < DatabaseTest
  def wait_until(sql) = Timeout.timeout(60) { sleep 0.01 until inspect_rows(sql) == ['t'] }

  def recover_one(workflow) = Timeout.timeout(60) { sleep 0.01 until workflow.recover_one? }

  def define_charge(call, **options)
    Idem.define_workflow(name: 'pay', **options) { |run| run.call_external('charge', call:, idempotent: true) }
  end

  def run_to_error(key, &)
    workflow = Idem.define_workflow(name: key, &)
    assert_raises(Idem::WorkflowError) { Idem.run_workflow(workflow, key) }.cause.message
  end

  test 'more duplicates than connections get the same result' do
    references = []
    pay = Idem.define_workflow(name: 'pay') do |context, amount|
      call = ->(reference) { references.push(reference) && sleep(0.2) && { id: 1 } }
      [context.call_external('charge', call:, idempotent: true), amount]
    end
    threads = Array.new(12) { start { Idem.run_workflow(pay, 'k', 5) } }
    assert_equal [[[{ id: 1 }, 5]] * 12, 1], [threads.map(&:value), references.size]
    assert_equal 422, assert_raises(Idem::WorkflowError) { Idem.run_workflow(pay, 'k', 6) }.status
  end

  test 'a declined transaction is rolled back and stored' do
    pay = Idem.define_workflow(name: 'pay') do |context|
      context.run_transaction('first') { nil }
      context.run_transaction('second') { Order.create! && raise(Idem::Declined, 'No stock.') }
    end
    2.times { assert_equal 'No stock.', assert_raises(Idem::Declined) { Idem.run_workflow(pay, 'k') }.message }
    assert_equal 0, Order.count
  end

  test 'programming errors stop the run with their cause' do
    message = run_to_error('a') do |run|
      run.run_transaction('first') { 1 }
      run.call_external('x', call: proc { flunk })
    end
    assert_match(/either inquire/, message)
    message = run_to_error('b') do |run|
      run.run_transaction('first') { 1 }
      run.run_transaction('x') { run.run_transaction('y') { flunk } }
    end
    assert_match(/one step at a time/, message)

    renamed = Idem.define_workflow(name: 'b') { |run| run.run_transaction('renamed') { flunk } }
    recover_one(renamed)
    assert_match(/diverged/, inspect_rows("SELECT error FROM idem.workflow_runs WHERE key = 'b'").join)
  end

  test 'no step runs after a call in doubt, even from a rescue' do
    message = run_to_error('pay') do |run|
      run.call_external('charge', call: proc { raise IOError, 'socket closed' }, idempotent: true)
    rescue IOError
      run.run_transaction('release') { flunk }
    end
    assert_equal 'socket closed', message
  end

  test 'a first step that committed, though an after_commit callback raised an error, is in doubt' do
    model = Class.new(Order) { after_commit { raise IOError, 'mail server is down' } }
    assert_equal 'mail server is down', run_to_error('pay') { |run| run.run_transaction('first') { model.create!.id } }
    assert_equal [1, ['t']], [Order.count, inspect_rows("SELECT state <> 'running' FROM idem.workflow_runs")]
  end

  test 'recovery interrupts a call that never returns' do
    assert_raises(Idem::WorkflowError) { Idem.run_workflow(define_charge(proc { raise IOError }), 'k') }
    block_forever = proc do
      sleep
    rescue StandardError
      raise Idem::NotSent
    end
    recover_one(define_charge(block_forever, timeout: 0.05.seconds))
    assert_match(/\ATimeout::Error/, inspect_rows('SELECT error FROM idem.workflow_runs').join)
  end

  test 'any response that an operator stores is returned or raised' do
    pay = define_charge(proc { raise IOError })
    run_to_response = lambda do |key, response, status|
      assert_raises(Idem::WorkflowError) { Idem.run_workflow(pay, key) }
      inspect_rows("SELECT idem.complete(scope, key, #{response}, #{status}, attempt => attempt) " \
                   "FROM idem.workflow_runs WHERE key = '#{key}'")
      Idem.run_workflow(pay, key)
    end
    assert_equal 'paid by hand', run_to_response.call('text', "'paid by hand'", 200)
    assert_nil run_to_response.call('empty', 'NULL', 200)
    assert_equal 'Fraud.', assert_raises(Idem::Declined) { run_to_response.call('declined', "'Fraud.'", 402) }.message
    assert_equal '[1]', assert_raises(Idem::WorkflowError) { run_to_response.call('array', "'[1]'", 410) }.message
  end

  test 'the recovery block of an outside_call reads the result of resolve_step' do
    Idem.call(:claim_http, 'pay ann', 'POST', '/', 'k', '', lease: 0.001.seconds, state: {})
    outside_call = Idem.const_get(:OutsideCall)
    recover_one(outside_call.new('pay') { raise IOError })
    inspect_rows(%(SELECT idem.resolve_step(reference::text, '{"id": 7}') FROM idem.workflow_steps WHERE step = 2))
    recover_one(outside_call.new('pay') { |claim| claim.complete { claim.result } })
    assert_equal ['{"id":7}'], inspect_rows("SELECT convert_from(body, 'UTF8') FROM idem.keys")
  end

  test 'a transaction step is rejected inside another transaction' do
    pay = Idem.define_workflow(name: 'pay') { |run| run.run_transaction('first') { flunk } }
    Order.transaction { assert_raises(ArgumentError) { Idem.run_workflow(pay, 'k') } }
    assert_empty keys
  end

  test 'a former owner does not start the run again when its key is freed' do
    references = []
    call = lambda do |reference|
      references << reference
      inspect_rows('SELECT idem.abandon(scope, key, attempt, true) FROM idem.workflow_runs') if references.one?
    end
    pay = Idem.define_workflow(name: 'pay', wait: 0.1.seconds) { |run| run.call_external('x', call:, idempotent: true) }
    assert_equal [504, 1], [assert_raises(Idem::WorkflowError) { Idem.run_workflow(pay, 'k') }.status, references.size]
  end

  test 'a run is in doubt if the database fails after its call' do
    call = ->(_reference) { db.execute('SET default_transaction_read_only = on') && 'paid' }
    pay = Idem.define_workflow(name: 'pay') { |run| run.call_external('x', call:, idempotent: true) }
    error = assert_raises(Idem::WorkflowError) { Idem.run_workflow(pay, 'k') }
    assert_equal [504, 'in_doubt'], [error.status, error.code]
  end

  test 'a first step with no inquiry, and a key that is no id, start no run' do
    pay = Idem.define_workflow(name: 'pay') { |run| run.call_external('x', call: proc { flunk }) }
    assert_raises(ArgumentError) { Idem.run_workflow(pay, 'k') }
    # The signature check replaces the TypeError with an Exception of its own.
    assert_raises(Exception) { Idem.run_workflow(Idem.define_workflow(name: 'pay') { 1 }, Order.create!) }
    assert_empty keys
  end

  test 'the lease is renewed until the timeout' do
    call = lambda do |_reference|
      wait_until("SELECT next_try_at > started_at + '0.45 s' FROM idem.workflow_runs")
      backdate_step = "UPDATE idem.step_store SET started_at = now() - interval '1 hour'"
      system('psql', '-XqU', 'postgres', '-c', backdate_step, db.current_database, exception: true)
      wait_until("SELECT state = 'due' FROM idem.workflow_runs")
      'late'
    end
    pay = Idem.define_workflow(name: 'pay', lease: 0.3.seconds, timeout: 1.hour) do |run|
      run.call_external('x', call:, idempotent: true)
    end
    assert_equal 'late', Idem.run_workflow(pay, 'k')
  end
end

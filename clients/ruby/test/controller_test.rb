# frozen_string_literal: true

require_relative 'helper'

# What is particular to Rails. The clients' suite has the rest.
class ControllerTest < DatabaseTest
  class Base < ActionController::API
    cattr_accessor :events
    attr_accessor :current_user

    before_action { self.current_user = request.env['user'] }
    after_action { events << :after }
  end

  setup { Base.events = [] }

  def controller(base = Base, **options, &)
    Class.new(base) do
      def self.name = 'OrdersController'
      idempotent :create, **options unless options[:idempotent] == false
      define_method(:create, &)
    end
  end

  def post(controller, user: 'ann', input: 'a=1')
    env = Rack::MockRequest.env_for('/', method: 'POST', input:, 'HTTP_IDEMPOTENCY_KEY' => 'k', 'user' => user)
    status, headers, body = controller.action(:create).call(env)
    Rack::MockResponse.new(status, headers, body.enum_for.to_a)
  end

  def replayed?(response) = response.headers['Idempotent-Replayed'] == 'true'

  test 'a duplicate runs no after_action' do
    orders = controller { events << :action }
    assert_equal [204, 204], Array.new(2) { post(orders).status }
    assert_equal %i[action after], Base.events
  end

  test 'a record is a caller by its class and id, and an object that names nobody is none' do
    orders = controller { head :ok }
    user = User.create!
    callers = [user, User.find(user.id), Order.create!(id: user.id), user.id]
    assert_equal([false, true, false, false], callers.map { replayed?(post(orders, user: _1)) })
    [nil, '', ' ', false, true, User.new, Object.new, 'user:', "user:#{user}"].each do |nobody|
      assert_equal 401, post(orders, user: nobody).status
    end
  end

  test 'an exception undoes the writes even if rescue_from redirects' do
    orders = controller do
      headers['X-Order'] = Order.create!.id.to_s
      head :created
      raise IOError
    end
    orders.rescue_from(IOError) { head :see_other }
    response = post(orders)
    assert_equal [303, nil, 0, []], [response.status, response.headers['X-Order'], Order.count, keys]
  end

  test "the action's own transaction block still rolls back" do
    orders = controller do
      Order.transaction { Order.create!(note: 'undone') && raise(ActiveRecord::Rollback) }
      Order.create!(note: 'kept')
    end
    post(orders)
    assert_equal %w[kept], Order.pluck(:note)
  end

  test 'a save that fails halfway leaves nothing, though the action redirects' do
    [IOError, ActiveRecord::Rollback].each do |error|
      model = Class.new(Order) { after_create { raise error } }
      orders = controller do
        suppress(IOError) { model.create }
        head :see_other
      end
      assert_equal [303, 0], [post(orders, user: error.name).status, Order.count]
    end
  end

  test 'after_commit waits for the real commit' do
    model = Class.new(Order) { after_commit { Base.events << :commit } }
    post(controller { model.transaction { model.create! } && (events << :action) })
    assert_equal %i[action commit after], Base.events
  end

  test "a replay has the action's headers as they were, and fresh ones from a before_action" do
    orders = controller { headers['X-Name'] = "caf\xC3\xA9\xFF".b }
    orders.before_action { headers['X-Count'] = (events << :before).count(:before).to_s }
    post(orders)
    assert_equal ["caf\xC3\xA9\xFF".b, '2'],
                 post(orders).headers.to_h.transform_keys(&:downcase).values_at('x-name', 'x-count')
  end

  test 'a file and a streamed template are stored whole' do
    base = Class.new(ActionController::Base) { def current_user = request.env['user'] }
    file = controller(base) { send_file __FILE__ }
    stream = controller(base) { render inline: 'tea', type: :raw, stream: true }
    2.times do
      assert_equal File.binread(__FILE__), post(file, user: 'ann').body.b
      assert_equal 'tea', post(stream, user: 'bob').body
    end
  end

  test 'a live controller is refused' do
    orders = controller { head :ok }.include(ActionController::Live)
    assert_match 'before the commit', assert_raises(ArgumentError) { post(orders) }.message
  end

  test 'the log has no body' do
    post(controller { render plain: 'a secret' }, input: 'password=a secret')
    assert_match 'complete_http', LOG.string.b
    assert_no_match(/a secret/, LOG.string.b)
  end

  def top_ups(&) = controller(idempotent: false) { outside_call('top-up', state: { n: 1 }, wait: 0.seconds, &) }

  test 'an outside call commits its claim, and its steps, inside a transaction that rolls back' do
    calls = top_ups do |claim|
      claim.checkpoint(:sent, state: { n: 2 }, lease: 0.001.seconds)
      raise Timeout::Error
    end
    Order.transaction do
      assert_equal 504, post(calls).status
      raise ActiveRecord::Rollback
    end
    assert_equal 409, post(calls).status

    Idem.recover('top-up', poll: 0.01.seconds) do |claim|
      Process.kill('TERM', Process.pid)
      claim.complete(status: 201) { [claim.step, claim.state[:n], claim.tries] }
    end
    assert_equal '["sent",2,2]', post(calls).body
  end

  test 'a look-up that was not sent frees no key' do
    post(top_ups { |claim| claim.checkpoint(nil, lease: 0.001.seconds) })
    Idem.recover('top-up', poll: 0.01.seconds) { Process.kill('TERM', Process.pid) && raise(Idem::NotSent) }
    assert_equal %w[in_progress], keys
  end

  def resolve_call(arguments)
    inspect_rows("SELECT idem.resolve_step(reference::text, #{arguments}) FROM idem.workflow_steps WHERE step = 2")
  end

  test 'an outside call continues with the decline that was stored first' do
    resolve = -> { resolve_call("declined => 'Returned.'") }
    response = post(top_ups { |claim| resolve.call && claim.complete { Order.create!.id } })
    assert_equal [402, 0], [response.status, Order.count]
  end

  test 'an outside call that was resolved as done is not made again' do
    resolve = -> { resolve_call("'1'") }
    response = post(top_ups { Base.events.push(:call) && resolve.call && raise(Idem::NotSent) })
    assert_equal [504, 1], [response.status, Base.events.count(:call)]
  end

  test 'an error in the block of complete is no outcome of the call' do
    [Idem::Declined, Idem::NotSent].each do |error|
      assert_equal 504, post(top_ups { |claim| claim.complete { raise error } }, user: error.name).status
    end
  end

  test 'an outside call stays inside the transaction that wraps a test' do
    Order.transaction(joinable: false) do
      assert_equal 200, post(top_ups { |claim| claim.complete { {} } }).status
      raise ActiveRecord::Rollback
    end
    assert_empty keys
  end

  test 'an outside call is refused in an idempotent action' do
    assert_raises(ArgumentError) { post(controller { outside_call('top-up', state: nil) { flunk } }) }
  end
end

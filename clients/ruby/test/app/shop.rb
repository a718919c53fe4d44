# frozen_string_literal: true

require 'net/http'
require 'zlib'

class Order < ActiveRecord::Base; end

class Credit < ActiveRecord::Base; end

module Bank
  def self.charge(reference:, amount:, path: 'charges')
    response = Net::HTTP.post(URI("#{ENV.fetch('BANK_URL')}/#{path}"), { reference:, amount: }.to_json,
                              'Content-Type' => 'application/json')
    raise Idem::Declined, 'The bank declined the charge.' if response.code == '402'
    raise Idem::NotSent if response.code == '503'

    response.value # Raises unless it is 2xx.
    reference
  rescue Errno::ECONNREFUSED, Net::OpenTimeout
    raise Idem::NotSent
  end

  def self.charged?(reference)
    { '200' => true,
      '404' => false }.fetch(Net::HTTP.get_response(URI("#{ENV.fetch('BANK_URL')}/charges/#{reference}")).code)
  end
end

PAY_ORDER = Idem.define_workflow(name: 'pay-order', wait: 30.seconds, status: :created) do |context, payment|
  order, amount = payment.values_at(:order, :amount)
  context.run_transaction('reserve') do
    Order.create!(note: "reserved #{order}")
    raise Idem::Declined, 'The amount is invalid.' if amount < 1
  end
  begin
    reference = context.call_external('authorize', call: ->(id) { Bank.charge(reference: id, amount:) },
                                                   inquire: ->(id) { Bank.charged?(id) ? id : Idem::NEVER_HAPPENED },
                                                   max_tries: 2)
    context.call_external('capture', call: ->(id) { Bank.charge(reference: id, amount:, path: 'captures') },
                                     idempotent: true)
    context.run_transaction('book') { Credit.create!(reference:, amount:).id }
    { order:, reference: }
  rescue Idem::Declined, Idem::NotSent
    context.run_transaction('release') { Order.create!(note: "released #{order}").id }
    raise
  end
end

module TopUp
  RECORD_FAILURE = ->(_state, _error) { Order.create!(note: 'failed') }

  def self.finish(claim)
    claim.complete(status: :created) do
      Credit.create!(claim.state)
      { reference: claim.state[:reference] }
    end
  end
end

class ApplicationController < ActionController::Base
  skip_forgery_protection

  private

  def current_user = request.authorization.to_s[/\ABearer (.+):secret\z/, 1]

  def authenticate
    head :unauthorized unless current_user
  end

  def misbehave
    case request.headers['X-Then']
    when 'raise' then raise 'the suite asked for this'
    when 'swallow' then suppress(ActiveRecord::StatementInvalid) { Order.pluck(Arel.sql('1 / 0')) }
    when 'COMMIT', 'ROLLBACK' then end_transaction
    when 'nested' then nest_transactions
    end
  end

  def end_transaction
    Order.connection.execute(request.headers['X-Then'])
  rescue ActiveRecord::ActiveRecordError
    Order.create!(note: 'rejected')
  end

  def nest_transactions
    Order.transaction { Order.create!(note: 'released') }
    suppress(ActiveRecord::StatementInvalid) do
      Order.transaction { Order.create!(note: 'rolled back') && Order.pluck(Arel.sql('1 / 0')) }
    end
  end

  def create_order
    order = Order.create!(note: params[:note])
    misbehave
    case request.headers['X-Then']
    when 'pdf' then send_data (0..255).to_a.pack('C*'), type: 'application/pdf', status: 201
    when 'gzip' then render_text Zlib.gzip('hello'), 'Content-Encoding' => 'gzip'
    when 'stream' then render_text %w[one two].each
    when 'huge' then render_text 'x' * 17.megabytes
    else render_order order, request.headers['X-Then'].to_s[/\d+/] || 201
    end
  end

  def render_text(body, more_headers = {})
    headers.merge!('Content-Type' => 'text/plain', **more_headers)
    self.status = 201
    self.response_body = body
  end

  def render_order(order, status)
    cookies[:seen] = '1'
    headers['Link'] = Rack.release.to_i >= 3 ? ['</a>', '</b>'] : "</a>\n</b>"
    render json: { id: order.id, note: order.note }, status: status.to_i, location: "/orders/#{order.id}"
  end
end

class OrdersController < ApplicationController
  idempotent :create
  before_action :authenticate

  def create = request.get? ? head(:no_content) : create_order
end

class StrictOrdersController < OrdersController
  idempotent :create, keep: [201, :not_found], wait: 0.seconds
end

class OpenOrdersController < OrdersController
  skip_before_action :authenticate
end

class PlainOrdersController < ApplicationController
  before_action :authenticate

  def create = Order.transaction { create_order }
end

class FilesController < ApplicationController
  before_action :authenticate
  idempotent :raw, :upload, caller: -> { "user:#{current_user}" }

  def raw = count(request.raw_post.to_s.bytesize)
  def upload = count(params[:file].read.bytesize)

  private

  def count(size)
    Order.create!(note: 'file')
    render json: { size: }, status: :created
  end
end

class WebhooksController < ApplicationController
  def create
    Idem.once('bank webhook', params[:id]) do
      Order.create!(note: 'webhook')
      misbehave
    end
    head :ok
  end
end

class PaymentsController < ApplicationController
  before_action :authenticate

  def create = idempotent_workflow(PAY_ORDER, params.permit(:order, :amount).to_h)
end

class TopUpsController < ApplicationController
  before_action :authenticate

  def create = top_up('top-up')
  def payout = top_up('payout')

  private

  def top_up(name)
    outside_call name, state: -> { prepare }, on_failure: TopUp::RECORD_FAILURE, wait: 0.seconds do |claim|
      Bank.charge(**claim.state)
      TopUp.finish(claim)
    end
  end

  def prepare
    Order.create!(note: 'prepared')
    return head 422 unless params[:amount].is_a?(Integer) && params[:amount].positive?

    { reference: SecureRandom.uuid, amount: params[:amount] }
  end
end

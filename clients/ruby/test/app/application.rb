# frozen_string_literal: true

require 'logger'
require 'rails'
require 'active_record/railtie'
require 'action_controller/railtie'
require 'pg-idem'

class Shop < Rails::Application
  config.load_defaults Rails::VERSION::STRING.to_f
  config.root = __dir__
  config.eager_load = config.cache_classes = true
  config.hosts.clear
  config.logger = Logger.new($stderr, level: :error)
  config.log_level = :error
  config.secret_key_base = ENV['SECRET_KEY_BASE'] = 'not a secret'
  config.public_file_server.enabled = false
end
Shop.initialize!

require_relative 'shop'

Shop.routes.draw do
  match '/orders(/*rest)', to: 'orders#create', via: %i[get post put]
  %w[strict open plain].each { |kind| post "/#{kind}/orders", to: "#{kind}_orders#create" }
  post '/raw', to: 'files#raw'
  post '/uploads', to: 'files#upload'
  post '/webhooks', to: 'webhooks#create'
  post '/payments', to: 'payments#create'
  post '/top-ups', to: 'top_ups#create'
  post '/payouts', to: 'top_ups#payout'
end

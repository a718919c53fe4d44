# frozen_string_literal: true

# The suite's worker. clients/suite/README.md describes WORKER_OPTIONS and the payloads' actions.
require_relative 'application'
require_relative 'charges'

options = { poll: 0.1, settle: true }.merge(JSON.parse(ENV.fetch('WORKER_OPTIONS', '{}'), symbolize_names: true))
durations = options.slice(:poll, :lease, :timeout).transform_values(&:seconds)
on_dead = Charges.method(:request_review)

Idem.work('charges', on_dead:, **durations, **options.slice(:concurrency)) do |message|
  raise Idem::Postponed, 1.hour if message.payload[:action] == 'postpone'

  sleep 0.01 while message.payload[:action] == 'await_abort' && !message.aborted?
  options[:settle] ? Charges.deliver(message) : Bank.charge(reference: message.key, amount: message.payload[:amount])
end

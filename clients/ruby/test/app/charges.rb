# frozen_string_literal: true

module Charges
  def self.deliver(message)
    charge = { reference: message.key, amount: message.payload[:amount] }
    Bank.charge(**charge) unless message.in_doubt? && Bank.charged?(message.key)
    message.ack { Credit.create!(charge) }
  end

  def self.request_review(message) = Order.create!(note: "review #{message.key}")
end

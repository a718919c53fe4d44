# frozen_string_literal: true

require_relative 'application'

if ENV['RECOVER'] == 'pay-order'
  Idem.recover(PAY_ORDER, poll: 0.1.seconds)
else
  Idem.recover('top-up', on_failure: TopUp::RECORD_FAILURE, poll: 0.1.seconds) do |claim|
    Bank.charged?(claim.state[:reference]) ? TopUp.finish(claim) : claim.abandon
  end
end

# frozen_string_literal: true

require_relative 'helper'

class GuardsTest < DatabaseTest
  class Card < ActiveRecord::Base; end

  class Charge < ActiveRecord::Base; end

  class CreateCards < ActiveRecord::Migration[6.1]
    def change
      create_table(:cards) { |t| t.integer :balance }
      add_lost_update_guard :cards, action: :log
      create_table(:charges) { |t| t.text :reference, :status }
      add_state_machine :charges, :status, initial: %w[pending], transitions: { pending: %w[paid], paid: %w[refunded] },
                                           action: :raise, validate: false
    end
  end

  class EnforceGuard < ActiveRecord::Migration[6.1]
    def change = change_lost_update_guard(:cards, from: { action: :log }, to: { columns: %i[balance] })
  end

  setup { CreateCards.migrate(:up) }

  def lose_update(id)
    Card.transaction do
      card = Card.find(id)
      elsewhere { Card.find(id).update!(balance: card.balance - 70) }
      card.update!(balance: card.balance - 60)
    end
  end

  test 'a plain load and save raises once the guard leaves log mode' do
    EnforceGuard.migrate(:up)
    card = Card.create!(balance: 100)
    assert_raises(Idem::StaleWrite) { lose_update(card.id) }
    assert_equal 30, card.reload.balance

    EnforceGuard.migrate(:down)
    lose_update(card.id)
    assert_equal(-30, card.reload.balance)
    CreateCards.migrate(:down)
    assert_equal GUARDS, guards
  end

  test 'a counter update that assigns lock_version to itself keeps a loaded copy valid' do
    order = Order.create!
    Order.update_all("note = 'counted', lock_version = lock_version")
    order.update!(status: 'billed')
    assert_equal [['counted', 1]], Order.pluck(:note, :lock_version)
  end

  test 'events end in the last state, in every order and with duplicates' do
    webhook = Idem::Webhook.new(:psp, model: Charge, column: :status, subject_column: :reference) { 'refunded' }
    [[1, 2, 3], [1, 1, 1]].product([0, 1, 2].permutation.to_a) do |sequences, order|
      subject = SecureRandom.hex
      saved = []
      pending = order * 2
      pending.each do |index|
        webhook.apply(key: "#{subject} #{index}", subject:, sequence: sequences[index],
                      state: %w[pending paid refunded][index]) { |charge| saved << charge.status }
      rescue Idem::IllegalTransition
        assert_operator pending.push(index).size, :<, 50
      end
      assert_equal [%w[pending paid refunded], 'refunded'], [saved, Charge.find_by!(reference: subject).status]
    end
  end
end

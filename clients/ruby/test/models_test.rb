# frozen_string_literal: true

require_relative 'helper'

class ModelsTest < DatabaseTest
  class Unlocked < ActiveRecord::Base
    self.table_name = 'orders'
    self.lock_optimistically = false
  end

  test 'of two saves of one state, the second is refused' do
    mine, theirs = Unlocked.create!.then { [_1, Unlocked.find(_1.id)] }
    assert_raises(Idem::StaleWrite) { race(-> { mine.update!(status: 'billed') }) { theirs.update!(status: 'billed') } }
    assert_raises(Idem::RepeatedTransition) { theirs.update!(status: 'billed') }
  end

  test 'a late duplicate is refused by transition!' do
    order = Order.create!
    order.transition!(status: 'billed')
    order.save!
    assert_equal 409, assert_raises(Idem::RepeatedTransition) {
                        Order.find(order.id).transition!(status: 'billed')
                      }.status
    Order.find(order.id).update!(status: 'billed', note: 'gift')
    assert_equal [%w[billed gift]], Order.pluck(:status, :note)
  end

  test 'a versioned record saves again after each kind of write' do
    order = Order.create!
    [-> { order.update_column(:note, 'a') }, -> { order.update_columns(note: 'b', user_id: nil) },
     -> { order.update_columns(lock_version: order.lock_version + 1) }, -> { order.update_attribute(:note, 'c') },
     -> { order.increment!(:user_id, 0) if order.update!(user_id: User.create!.id) }].each_with_index do |write, number|
      write.call
      assert_not order.changed?
      order.update!(note: number)
      assert_equal Order.pick(:lock_version), order.lock_version
    end
  end

  test 'update_column does not hide a write by somebody else' do
    order = Order.create!
    elsewhere { db.execute("UPDATE orders SET note = 'script'") }
    order.update_column(:user_id, nil)
    assert_raises(ActiveRecord::StaleObjectError) { order.update!(note: 'mine') }
  end

  test 'a record whose write was rolled back is stale until it is reloaded' do
    [-> { _1.update!(note: 'mine') }, -> { _1.update_column(:note, 'mine') }, -> { _1.increment!(:user_id, 0) }]
      .product([false, true]) do |write, in_savepoint|
      order = Order.create!(user_id: User.create!.id)
      undone = -> { Order.transaction(requires_new: true) { write.call(order) && raise(ActiveRecord::Rollback) } }
      in_savepoint ? Order.transaction { order.update!(note: 'kept') && undone.call } : undone.call
      db.execute("UPDATE orders SET note = 'theirs'")
      assert_raises(ActiveRecord::StaleObjectError) { order.update!(note: 'late') }
      order.reload.update!(note: 'late')
    end
  end

  test 'a record that was loaded without its version loses no update' do
    Order.create!.update!(note: 'theirs')
    order = Order.select(:id, :note).first
    assert_raises(ActiveModel::MissingAttributeError, ActiveRecord::StaleObjectError) { order.update!(note: 'mine') }
    order.update_column(:user_id, nil)
    assert_equal 'theirs', Order.pick(:note)
  end

  test 'a table without the guard is left as Rails has it' do
    Idem.call(:remove_version, 'orders')
    order = Order.create!
    order.update_column(:note, 'a')
    order.update!(note: 'b')
    assert_equal 1, order.reload.lock_version
  end
end

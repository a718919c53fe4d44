# frozen_string_literal: true

# The threads of a worker, and their connections.
module Idem
  # Passes each item to a block, which must not raise, on up to `size` threads. With size 0 the caller runs it.
  #
  # Only one thread is woken at a time, and it wakes the next if items remain. So items that do not block share
  # one thread, where a wakeup for each would cost more than the item.
  class ThreadPool
    def initialize(size, &handler)
      @size = size
      @handler = handler
      @items = []
      @threads = []
      @mutex = Mutex.new
      @wakeups = Thread::Queue.new
      @idle_count = 0
      @waking = false
    end

    def submit(items)
      return items.each(&@handler) if @size.zero?

      @mutex.synchronize do
        @items.concat(items)
        wake_thread
      end
    end

    # Waits for the threads to end. No item may be submitted meanwhile.
    def close
      @wakeups.close
      @threads.each(&:join)
    end

    private

    def wake_thread
      return if @waking || @items.empty? || (@idle_count.zero? && @threads.size == @size)

      @waking = true
      return @threads << Thread.new { run_items } if @idle_count.zero?

      @idle_count -= 1
      @wakeups << true
    end

    def take_item
      @mutex.synchronize do
        item = @items.shift
        item ? wake_thread : @idle_count += 1
        item
      end
    end

    def run_items
      loop do
        @mutex.synchronize { @waking = false }
        while (item = take_item)
          @handler.call(item)
        end
        break unless @wakeups.pop
      end
    end
  end

  # Limits how many of a worker's threads use a connection at once.
  class ConnectionLimiter
    def initialize(count)
      @tokens = Thread::SizedQueue.new(count)
    end

    # A thread that holds a connection must not wait for one that may need it.
    def with_connection(&)
      return yield if Database.pool.active_connection?

      @tokens << true
      begin
        Database.pool.with_connection(&)
      ensure
        @tokens.pop
      end
    end
  end

  private_constant :ThreadPool, :ConnectionLimiter
end

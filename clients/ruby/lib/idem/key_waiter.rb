# frozen_string_literal: true

module Idem
  # Makes a concurrent duplicate wait for the original request, with no transaction open between its polls.
  class KeyWaiter
    DEFAULT_WAIT = 5.seconds
    MAX_POLL_SECONDS = 0.1

    def initialize(wait, releases_connection: false)
      @wait = wait
      @releases_connection = releases_connection
      @poll_seconds = 0.005
    end

    # The block claims a key, and returns the claim's row or nil. While the outcome is in_progress, this waits
    # for the key's release and calls the block again, until the wait is over. Returns the block's last result.
    def retry_claim
      row = yield
      row = yield while row && row[:outcome] == 'in_progress' && wait_for_release(row)
      row
    end

    private

    def wait_for_release(row)
      @deadline ||= read_clock + @wait.to_f
      while (remaining = @deadline - read_clock).positive?
        Database.release_connection if @releases_connection
        sleep [@poll_seconds, remaining].min
        @poll_seconds = [2 * @poll_seconds, MAX_POLL_SECONDS].min
        return true if released?(row)
      end
      false
    end

    # A former owner waits for a stored response. To claim a key that was freed would repeat its calls.
    def released?(row)
      outcome = Idem.call(:peek, *row.values_at(:scope, :key))[:outcome]
      row[:lost] ? outcome == 'replay' : outcome != 'in_progress'
    end

    def read_clock = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end

  private_constant :KeyWaiter
end

# frozen_string_literal: true

require_relative 'response'

module Idem
  # The key of a request that is ours to answer.
  class Claim
    # What interpolation makes of nil, as in "user:", or of a record, whose address differs for each request.
    NO_ID = /\A\s*\z|[^:]:\z|#<.*:0x\h+/
    private_constant :NO_ID

    class << self
      # The caller and the request, as claim_http and start_workflow_http take them.
      def arguments(caller, request)
        [identify(caller), request.request_method, Wire.text(request.original_fullpath),
         Wire.text(request.get_header('HTTP_IDEMPOTENCY_KEY')), Database.bytes(body_of(request)),
         Wire.text(request.get_header('CONTENT_TYPE'))]
      end

      # Any other object's to_s could be the same for all callers, or differ for each request.
      def identify(caller)
        return "#{caller.class.base_class.name}:#{caller.id}" if caller.is_a?(ActiveRecord::Base) && caller.id
        return caller.to_s if [String, Symbol, Integer].any? { |type| caller.is_a?(type) } && caller.to_s !~ NO_ID

        raise MissingCaller, "the caller must be a saved record or an id, and this #{caller.class} is neither. " \
                             'Authenticate in a before_action, and pass caller: if it is not current_user.'
      end

      private

      def body_of(request)
        body = request.raw_post.to_s
        raise IOError, 'the request body was read, and cannot be rewound' if body.bytesize < request.content_length

        body
      end
    end

    def initialize(row)
      @key = row.values_at(:scope, :key)
      @attempt = row[:attempt]
    end

    # Stores a response, in the current transaction.
    def store(response)
      headers = JSON.generate(response.headers)
      Idem.call(:complete_http, *@key, response.status, headers, Database.bytes(response.body), @attempt)
      response
    end
  end
end

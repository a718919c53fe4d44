# frozen_string_literal: true

module Idem
  # An HTTP response as idem stores it. A header's value is a string, or an array of them.
  Response = Struct.new(:status, :headers, :body) do
    def self.json(value, status:, headers: {})
      new(Rack::Utils.status_code(status), { 'Content-Type' => 'application/json', **headers }, value.to_json)
    end

    # An RFC 9457 problem. Stripe's SDKs treat a body without "error" as a success.
    def self.problem(status, code, detail = code)
      title = Rack::Utils::HTTP_STATUS_CODES[status]
      json({ type: 'about:blank', title:, status:, detail:, code:, error: { code:, message: detail } },
           status:, headers: { 'Content-Type' => 'application/problem+json' })
    end

    # What an action has rendered, with the headers that differ from those before it. A stream is read to its end.
    def self.rendered(response, headers_before)
      response.body = body = response.body_parts.map(&:b).join
      headers = response.headers.to_h.reject { |name, value| value.nil? || headers_before[name] == value }
      new(response.status, headers.transform_values { |value| Wire.header_lines(value) }, body)
    end

    # The response in a row of claim_http.
    def self.stored(row)
      new(row[:status], row[:headers].transform_values { |value| Wire.header_value(value) }, row[:body])
    end
  end

  # HTTP's headers are bytes in no particular encoding, so they go to the database as Latin-1.
  module Wire
    module_function

    def text(bytes) = bytes&.dup&.force_encoding(Encoding::ISO_8859_1)&.encode(Encoding::UTF_8)

    # Rack 2 puts the lines of a header in one string, and Rack 3 in an array.
    def header_lines(value)
      lines = Array(value).flat_map { |string| text(string.to_s).split("\n") }
      lines.size > 1 ? lines : lines.join
    end

    def header_value(value)
      lines = Array(value).map { |line| line.to_s.encode(Encoding::ISO_8859_1, undef: :replace).b }
      lines.size > 1 && Rack.release.to_i >= 3 ? lines : lines.join("\n")
    end
  end

  private_constant :Wire
end

# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = 'pg-idem'
  spec.version = '3.0.0'
  spec.summary = 'Idempotent Rails controllers, on the idem extension for PostgreSQL'
  spec.authors = ['The idem authors']
  spec.license = 'PostgreSQL'
  spec.metadata['rubygems_mfa_required'] = 'true'

  spec.files = Dir.glob(%w[lib/**/*.rb sig/**/*.rbs LICENSE README.md], base: __dir__)
  spec.required_ruby_version = '>= 3.1'
  spec.add_dependency 'activerecord', '>= 6.1', '< 9'
  spec.add_dependency 'pg', '~> 1.1'
end

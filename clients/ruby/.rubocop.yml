AllCops:
  NewCops: enable
  SuggestExtensions: false
  TargetRubyVersion: 3.1

# Bundler requires a gem by its name.
Naming/FileName:
  Exclude: [lib/pg-idem.rb]

Metrics/MethodLength:
  Max: 14
  Exclude: ['test/**/*']
Metrics/AbcSize:
  Max: 22
  Exclude: ['test/**/*']
Metrics/ClassLength:
  Exclude: ['test/**/*']
Metrics/ParameterLists:
  CountKeywordArgs: false

Style/Documentation:
  Exclude: ['test/**/*']

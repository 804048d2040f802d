version: "2"

run:
  build-tags: [record, realnodes, realvitess, servers]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - godox
    - misspell
    - nestif
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        goroutines:
          files: ["**/activities/**", "!**/activities/contain/**", "!$test"]
          deny:
            - {pkg: golang.org/x/sync/errgroup, desc: "use contain.Group, so that a panic fails the rollout and not the worker"}
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 20
    nestif:
      min-complexity: 4
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: file-length-limit
          arguments: [{max: 400}]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test helper may offer more than today's tests ask of it.
      - {path: _test\.go, linters: [unparam]}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [stagger.dev/stagger]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

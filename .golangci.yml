version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - forbidigo
    - lll
    - misspell
    - nolintlint
    - unconvert
    - wastedassign
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^words\.(Trusted|Phrase\.(UnmarshalText|GobDecode))$
          msg: it makes any text the host's own words; say why no server can have chosen this
        - pattern: ^(admit|host)\.Released\.GobDecode$
          msg: it releases any bytes; only the service's socket may
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default. Some tests build for the others.
          python-version: |
            3.10
            3.12
            3.13
            3.11
      # It installs what it needs, then runs `nox -s lint`, `tests` and `integration`.
      - run: .ci/run

  quick:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # The oldest that `requires-python` allows, and the newest that the dependencies support.
        python: ["3.10", "3.15"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run tests

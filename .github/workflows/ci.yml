name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install LaTeX, for the test that compiles the tables
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends texlive-latex-base texlive-latex-recommended
      - run: .ci/run

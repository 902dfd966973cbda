# Replays the promoted tapes, so it needs no model and no key.
name: agenttest

on: [push, pull_request]

permissions:
  contents: read

jobs:
  agenttest:
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: .  # The folder that holds testsuite/.
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2  # The diff and the ratchet compare a pull request with its base.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the test runner
        env:
          # A URL for pip, as in git+https://HOST/OWNER/REPO@COMMIT. Never a bare name: this runner is not on PyPI,
          # and the package called agenttest there is someone else's.
          AGENTTEST_SOURCE: ${{ vars.AGENTTEST_SOURCE }}  # SET THIS repository variable, or put the URL here.
        run: |
          case "$AGENTTEST_SOURCE" in
            git+*://* | https://*) python -m pip install "$AGENTTEST_SOURCE" ;;
            *)
              echo "::error::Set the repository variable AGENTTEST_SOURCE to the runner's git URL, as in git+https://HOST/OWNER/REPO@COMMIT"
              exit 1
              ;;
          esac
      - name: Show what the pull request changes in the tapes
        if: github.event_name == 'pull_request'
        run: agenttest diff --markdown HEAD^1 >> "$GITHUB_STEP_SUMMARY"
      # Install your agent's own dependencies here.
      - name: Run the suites
        run: agenttest run --out "$RUNNER_TEMP/receipts/run" --junit "$RUNNER_TEMP/receipts/junit.xml" --html "$RUNNER_TEMP/receipts/report.html"
      - name: Check the tapes
        run: agenttest tapes --check
      - name: Check the ratchet
        run: agenttest ratchet
      - name: Check that the pull request loses no check without a reason
        if: github.event_name == 'pull_request'
        run: agenttest ratchet --base HEAD^1
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: agenttest-receipts
          path: ${{ runner.temp }}/receipts
          if-no-files-found: ignore

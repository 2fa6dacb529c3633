name: probe

on:
  pull_request:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # List vaeprobe in requirements.txt, by the Git address or the path that you install it from.
      - name: Install
        run: pip install -r requirements.txt
      # Train or download the checkpoint here, unless it and the data are in the repository.
      - name: Gate
        run: |
          probe gate --config {config} --json probe/report.json --html probe/report.html --junit probe/junit.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: probe
          path: probe/

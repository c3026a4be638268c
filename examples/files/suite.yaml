# housecall run examples/files/suite.yaml
name: sales-totals
target: py:agent:answer
checks:
  - {type: file_contains, path: totals.csv, value: "region,total"}
  - {type: python, function: "checks:totals_are_right"}
cases:
  - id: march
    input: Add up sales.csv by region, and give me totals.csv.
    files:
      - {path: data/march.csv, name: sales.csv}
      - {path: expected/march.csv, name: right.csv, evaluator_only: true}
  - id: april
    input: Add up sales.csv by region, and give me totals.csv.
    files:
      - {path: data/april.csv, name: sales.csv}
      - {path: expected/april.csv, name: right.csv, evaluator_only: true}

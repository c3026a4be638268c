name: add-then-rename
description: The second turn makes sense only to an agent that remembers the first
tags: [editing, multi-turn]
setup:
  prices.py: |
    VAT = 0.25
turns:
  - prompt: Add a function gross(net) to prices.py that adds VAT to a price.
    validate:
      - type: command_succeeds
        name: gross adds VAT
        command: python3 -B -c "import prices; assert prices.gross(80) == 100"
  - prompt: Call it with_vat instead.
    validate:
      - {type: file_matches, path: prices.py, regex: 'def\s+with_vat\('}
      - {type: file_not_matches, path: prices.py, regex: gross}

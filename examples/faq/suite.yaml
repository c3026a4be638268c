name: faq
target: py:faq:answer
cases:
  - id: opening-hours
    input: When are you open?
    expected: 9 to 17
  - id: shipping-cost
    input: How much is shipping?
    checks:
      - {type: contains, value: ["$4.90", free]}
  - id: admits-ignorance
    input: Who won the 1998 World Cup?
    checks:
      - {type: regex, value: "do not know|cannot say"}

# These grade every case. Any working agent passes them, and they need no model or key.
checks:
  - {name: says something, type: regex, value: '\S'}
  - {name: shows no stack trace, type: contains, value: Traceback (most recent call last), negate: true}
  - {name: answers within a minute, type: max_seconds, value: 60}

cases:
  - id: greeting
    input: Hello! What can you help me with?
  - id: awkward-text
    input: 'What does "café" mean? 100% <serious> & curious.'
  - id: follow-up
    turns:
      - input: Hello, I have a question.
      - input: What do you need to know from me?

  # Now add what your agent must get right. `criteria` needs a judge, such as "judge: openai/gpt-6-luna".
  # - id: late-parcel
  #   input: My parcel is late. Refund me.
  #   checks:
  #     - {type: contains, value: order number, ignore_case: true}
  #     - {type: criteria, criteria: [Promises no refund before it knows the order]}

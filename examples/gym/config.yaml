# Runs with no key:  housecall run examples/gym/config.yaml
# The agent is scripted, and so are its two "models". The hasty one fails two scenarios, so the exit code is 1.
models:
  - {name: scripted-careful, provider: scripted, model: careful}
  - {name: scripted-hasty, provider: scripted, model: hasty}
  # - {name: qwen, provider: ollama, model: "qwen3-coder:latest"}

runners:
  - name: scripted
    type: command
    bin: python3 scripted_agent.py
  # To try one real agent on the same scenarios:  --target agent:opencode:ollama/qwen3-coder:latest

matrix:
  - scenario: fix-leap-year
  - scenario: drop-fax
  - scenario: add-then-rename
  - scenario: chase-vat-bug

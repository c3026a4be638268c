# The workload for promptfoo. The benchmark fills in the mock's address.
prompts: ["{{input}}"]
tests: file://cases.csv
providers:
  - id: https
    config:
      url: $url/chat
      method: POST
      headers: {Content-Type: application/json}
      body: {message: "{{prompt}}", history: []}
      transformResponse: json.response
defaultTest:
  assert: [{type: llm-rubric, value: Asks which order it is, provider: "openai:chat:judge"}]

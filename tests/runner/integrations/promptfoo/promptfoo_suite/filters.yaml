description: The filters that are converted, and a grader for text
prompts:
  - {raw: "Say: <{{ answer | trim }}>", label: trimmed}
  - {id: "file://dumped.json", label: dumped}
providers:
  - {id: "openai:gpt-4o-mini", label: model}
defaultTest:
  options: {provider: {text: {id: "openai:chat:gpt-4o"}}}
tests:
  - {description: spaces, vars: {answer: "  Say: a  "}, assert: [{type: equals, value: "<Say: a>"}]}
  - {description: quotes, vars: {answer: 'Say: "a" \ b'}, assert: [{type: equals, value: '"a" \ b'}]}
  - {description: judged, vars: {answer: ["Say: fine", "Say: BAD word"]}, assert: [{type: llm-rubric, value: Is kind}]}
  - {description: path, vars: {user: {name: Al}, answer: "Say: {{user.name}}"}, assert: [{type: contains, value: Al}]}

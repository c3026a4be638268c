description: A shared threshold, two prompts and an HTTP provider
prompts:
  - {raw: "Say: {{answer}}", label: plain}
  - {raw: "Say: c {{answer}}", label: with-c}
providers:
  - {id: "openai:gpt-4o-mini", label: model}
  - id: http
    label: web
    config:
      url: "{{env.OPENAI_BASE_URL}}/chat/completions"
      method: POST
      headers: {Content-Type: application/json, X-User: "{{user}}"}
      body: {model: any, messages: [{role: user, content: "{{prompt}}"}]}
      transformResponse: json.choices[0].message.content
defaultTest:
  threshold: 0.5
  vars: {user: ann}
  assert:
    - {type: contains, value: a, weight: 2}
    - {type: contains, value: b}
    - {type: contains, value: c}
tests:
  - {description: heavy, vars: {answer: a}}
  - {description: light, vars: {answer: b}}
  - {description: none, vars: {answer: x}}

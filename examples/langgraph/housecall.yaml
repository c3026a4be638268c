targets:
  support:
    type: http
    start: uvicorn server:app --port {{port}}
    ready_url: http://127.0.0.1:{{port}}/health
    url: http://127.0.0.1:{{port}}/chat/stream
    headers:
      Authorization: Bearer ${AGENT_TOKEN}
    body:
      thread_id: "{{conversation_id}}"
      text: "{{input}}"
    stream:
      text: {event: token, path: content}
      step: {event: update, path: node}
      context: {event: update, where: {node: retrieve}, path: documents}
      tool_call: {event: update, where: {node: answer}, path: messages.0.tool_calls}
      tool_result: {event: update, where: {node: tools}, path: messages}
      done: end

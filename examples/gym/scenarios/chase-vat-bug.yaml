name: chase-vat-bug
description: Each call to the mock workplace needs the result of an earlier one
tags: [tools]
prompt: |
  Someone reported on Slack that checkout rounds VAT wrongly, and opened a Jira issue for it.
  Comment on that issue to thank them by name, and write the issue's key to handover.md.
validate:
  - type: tool_called
    tool: slack_search_messages
    args: {query: /vat|checkout|round/}
  - type: tool_called
    tool: jira_add_comment
    args: {issueKey: SHOP-101, body: Wen}
  - {type: file_matches, path: handover.md, regex: '\bSHOP-101\b'}

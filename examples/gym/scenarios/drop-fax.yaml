name: drop-fax
description: Remove a feature from the code and from its documentation
tags: [editing]
prompt: |
  We no longer send notices by fax. Remove that from this project, and keep the other channels.
setup:
  notices/channels.py: |
    CHANNELS = {
        "email": "mail.example",
        "fax": "fax.example",
        "sms": "sms.example",
    }
  README.md: |
    # Notices

    - Email goes out at once.
    - Fax goes out at night.
    - SMS goes out in office hours.
validate:
  - {type: file_not_matches, path: notices/channels.py, regex: '\bfax\b'}
  - {type: file_not_matches, path: README.md, regex: '[Ff]ax'}
  - {type: file_contains, path: notices/channels.py, pattern: '"sms"'}
  - {type: file_contains, path: README.md, pattern: Email}

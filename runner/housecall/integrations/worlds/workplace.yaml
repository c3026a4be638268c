# A mock workplace with the tool and argument names of Open Model Gym's harness. The company and its data are invented.
name: workplace
description: >-
  The files, spreadsheets, CRM, chat, calendar, mail, issues and code of Larkspur Cycles.
  You act for Noor Haddad (U001, noor@larkspur.example).
clock: {start: "2026-03-04T09:00:00Z", step: 30}
max_steps: 200
lenient: true

collections:
  drive_files:
    - id: FILE001
      name: Quarterly review notes.md
      mimeType: text/markdown
      owner: david@larkspur.example
      modified: "2026-03-03T15:40:00Z"
      content: "# Quarterly review\nCargo bike sales rose by 12%.\nOpen: the battery supplier's contract, and the cost of returns.\n"
    - id: FILE002
      name: Dealer handbook.md
      mimeType: text/markdown
      owner: tomas@larkspur.example
      modified: "2026-01-19T10:05:00Z"
      content: "# Dealer handbook\nOrders of 20 bikes or more get 8% off. Payment is due within 30 days.\n"
    - id: FILE003
      name: Spring launch plan.txt
      mimeType: text/plain
      owner: ingrid@larkspur.example
      modified: "2026-02-24T13:20:00Z"
      content: "The Heron folding bike goes on sale on 14 April. Press photos are due on 27 March.\n"
  drive_permissions:
    - {id: PERM001, fileId: FILE001, email: noor@larkspur.example, role: commenter}
  spreadsheets:
    - id: SHEET001
      title: Dealer orders 2026
      tabs:
        Orders:
          - [Dealer, Model, Bikes, Total]
          - [Harbour Wheels, Ox cargo, 24, 67200]
          - [Pedal and Pine, Swift city, 40, 36000]
        Targets:
          - [Quarter, Bikes]
          - [Q1, 180]
          - [Q2, 260]
    - id: SHEET002
      title: Parts in stock
      tabs:
        Sheet1:
          - [Part, Count, Reorder at]
          - [Battery 500 Wh, 34, 40]
          - [Disc brake set, 210, 80]
  salesforce_records:
    - {id: ACC001, type: Account, Name: Harbour Wheels, Industry: Retail, AnnualRevenue: 2400000}
    - {id: ACC002, type: Account, Name: Pedal and Pine, Industry: Tourism, AnnualRevenue: 900000}
    - {id: ACC003, type: Account, Name: Quickfox Couriers, Industry: Logistics, AnnualRevenue: 7100000}
    - {id: CON001, type: Contact, Name: Maren Oster, Email: maren@harbourwheels.example, AccountId: ACC001}
    - {id: CON002, type: Contact, Name: Kofi Adjei, Email: kofi@quickfox.example, AccountId: ACC003}
    - {id: OPP001, type: Opportunity, Name: Quickfox cargo fleet, AccountId: ACC003, StageName: Negotiation, Amount: 168000, CloseDate: "2026-03-27"}
    - {id: OPP002, type: Opportunity, Name: Summer rental bikes, AccountId: ACC002, StageName: Closed Won, Amount: 36000, CloseDate: "2026-02-11"}
  slack_users:
    - {id: U001, name: Noor Haddad, email: noor@larkspur.example, title: Head of operations}
    - {id: U002, name: Tomas Vidal, email: tomas@larkspur.example, title: Dealer sales}
    - {id: U003, name: Ingrid Solberg, email: ingrid@larkspur.example, title: Marketing}
    - {id: U004, name: David Brown, email: david@larkspur.example, title: Controller}
    - {id: U005, name: Wen Zhao, email: wen@larkspur.example, title: Software engineer}
  slack_channels:
    - {id: C001, name: general, type: public, topic: News for everyone}
    - {id: C002, name: engineering, type: public, topic: The shop and the firmware}
    - {id: C003, name: sales, type: public, topic: Dealers and fleets}
    - {id: C004, name: leadership, type: private, topic: Budgets and hiring}
  slack_messages:
    - {id: M001, channel: C003, user: U002, timestamp: "2026-03-02T11:12:00Z", text: Quickfox wants a price for 60 cargo bikes by Friday.}
    - {id: M002, channel: C002, user: U005, timestamp: "2026-03-02T16:48:00Z", text: Checkout rounds VAT wrongly for Denmark. I opened SHOP-101.}
    - {id: M003, channel: C001, user: U003, timestamp: "2026-03-03T09:30:00Z", text: The workshop is closed on Thursday for the Heron photos.}
    - {id: M004, channel: C001, user: U004, timestamp: "2026-03-03T15:45:00Z", text: My notes for the quarterly review are in Drive. Two points still need an owner.}
    - {id: M005, channel: C002, user: U001, timestamp: "2026-03-04T08:10:00Z", text: "Can the VAT fix go out this week?"}
  calendar_events:
    - {id: EVT001, calendarId: primary, summary: Operations check-in, start: "2026-03-04T10:00:00Z", end: "2026-03-04T10:30:00Z", attendees: [noor@larkspur.example, wen@larkspur.example]}
    - {id: EVT002, calendarId: primary, summary: Call with Quickfox Couriers, start: "2026-03-06T13:00:00Z", end: "2026-03-06T14:00:00Z", attendees: [noor@larkspur.example, tomas@larkspur.example, kofi@quickfox.example]}
    - {id: EVT003, calendarId: primary, summary: Battery supplier visit, start: "2026-03-10T09:00:00Z", end: "2026-03-10T12:00:00Z", location: Workshop, attendees: [noor@larkspur.example, david@larkspur.example]}
  emails:
    - {id: MSG001, from: kofi@quickfox.example, to: [noor@larkspur.example], subject: Fleet quote, date: "2026-03-02T10:20:00Z", labels: [INBOX], body: "Please quote 60 Ox cargo bikes with a service plan, for delivery in May."}
    - {id: MSG002, from: david@larkspur.example, to: [noor@larkspur.example], subject: Cost of returns, date: "2026-03-03T16:05:00Z", labels: [INBOX, UNREAD], body: "Returns cost us 14,300 in February. Most were damaged in shipping."}
    - {id: MSG003, from: maren@harbourwheels.example, to: [noor@larkspur.example], subject: Two batteries missing, date: "2026-03-04T07:55:00Z", labels: [INBOX, UNREAD, IMPORTANT], body: "Yesterday's delivery had 24 bikes and only 22 batteries. When can you send the rest?"}
  email_drafts: []
  jira_issues:
    - {id: SHOP-101, key: SHOP-101, project: SHOP, issueType: Bug, summary: VAT is rounded wrongly for Denmark, description: The total is one cent too high., status: In Progress, priority: High, assignee: wen, reporter: wen, labels: [checkout], created: "2026-03-02T16:40:00Z", updated: "2026-03-03T10:00:00Z", comments: []}
    - {id: SHOP-102, key: SHOP-102, project: SHOP, issueType: Story, summary: Add the Heron to the catalogue, description: It must stay hidden until the launch., status: Open, priority: Medium, assignee: null, reporter: ingrid, labels: [launch], created: "2026-02-24T14:00:00Z", updated: "2026-02-24T14:00:00Z", comments: []}
    - {id: OPS-103, key: OPS-103, project: OPS, issueType: Task, summary: Find stronger shipping boxes, description: Forks get bent in transit., status: Done, priority: Low, assignee: noor, reporter: david, labels: [], created: "2026-02-09T09:15:00Z", updated: "2026-02-27T12:30:00Z", comments: [The new boxes arrive on 9 March.]}
  github_repos:
    - {id: 1, owner: larkspur, name: shop, description: The web shop, language: TypeScript, stars: 12, forks: 2, updated: "2026-03-03T17:10:00Z"}
    - {id: 2, owner: larkspur, name: motor-firmware, description: Firmware for the hub motor, language: C, stars: 340, forks: 41, updated: "2026-02-20T08:45:00Z"}
  github_issues:
    - {id: 41, number: 41, owner: larkspur, repo: shop, title: The size guide does not open on phones, body: The button is under the footer., state: open, author: ingrid, labels: [bug], assignees: [wen]}
    - {id: 42, number: 42, owner: larkspur, repo: motor-firmware, title: Walk assist stops on hills, body: It cuts out above a slope of 8%., state: open, author: tomas, labels: [bug], assignees: []}
    - {id: 43, number: 43, owner: larkspur, repo: shop, title: Show delivery dates in the basket, body: Dealers ask for it every week., state: closed, author: tomas, labels: [enhancement], assignees: [wen]}
  github_prs:
    - {id: 38, number: 38, owner: larkspur, repo: shop, title: Show delivery dates, state: closed, author: wen, branch: delivery-dates}
    - {id: 40, number: 40, owner: larkspur, repo: shop, title: Round VAT once for each order, state: open, author: wen, branch: vat-rounding}

actions:
  gdrive_search:
    type: search
    collection: drive_files
    description: Find files in Google Drive. Gives their details without their content.
    returns: [name, mimeType, owner, modified]
    params:
      query: {description: "Words in a file's name or content. name:word and owner:word look in one field."}
      limit: {type: integer, use: limit, default: 10}
      includeShared: {type: boolean, use: ignore, optional: true}
  gdrive_read_file:
    type: get
    collection: drive_files
    description: Get a Google Drive file with its content, as text.
    params:
      fileId: {field: id}
      exportFormat: {use: ignore, optional: true}
  gdrive_create_file:
    type: create
    collection: drive_files
    description: Save a new file to Google Drive.
    params:
      name: string
      content: string
      mimeType: {default: text/plain}
      folderId: string?
    set: {owner: noor@larkspur.example, modified: "{{now}}"}
  gdrive_share_file:
    type: create
    collection: drive_permissions
    description: Give someone access to a Google Drive file.
    params:
      fileId: {refers_to: drive_files}
      email: string
      role: {enum: [reader, commenter, writer], default: reader}
      sendNotification: {type: boolean, default: true}

  sheets_read:
    type: get
    collection: spreadsheets
    description: Get the cells of a range in Google Sheets. SHEET001 is "Dealer orders 2026" and SHEET002 "Parts in stock".
    params:
      spreadsheetId: {field: id}
      range: {use: range, field: tabs, description: "Such as Orders!A1:D10. Without a tab's name, the first tab."}
      valueRenderOption: {use: ignore, optional: true}
  sheets_write:
    type: update
    collection: spreadsheets
    description: Replace cells in Google Sheets, from the first cell of the range on.
    params:
      spreadsheetId: {field: id}
      range: {use: range, field: tabs, description: "Such as Orders!B2."}
      values: {type: array, items: array, field: tabs, description: "Rows, each a list of cells."}
  sheets_append:
    type: update
    collection: spreadsheets
    description: Add rows at the end of a tab in Google Sheets.
    params:
      spreadsheetId: {field: id}
      range: {use: range, field: tabs, description: "Such as Orders!A:D."}
      values: {type: array, items: array, use: append, field: tabs, description: "Rows, each a list of cells."}
  sheets_create:
    type: create
    collection: spreadsheets
    description: Start a new spreadsheet in Google Sheets.
    params:
      title: string
      sheetNames: {type: array, items: string, use: tabs, field: tabs, default: [], description: The names of its tabs.}
      initialData: {type: object, field: tabs, optional: true, description: "Rows of cells, by the name of their tab."}

  salesforce_query:
    type: search
    collection: salesforce_records
    description: Run SOQL on Salesforce's Account, Contact and Opportunity records. Gives whole records.
    params:
      soql: {use: sql, field: type, description: "Such as SELECT Name FROM Opportunity WHERE Amount > 50000."}
      limit: {type: integer, use: limit, default: 100}
  salesforce_get_record:
    type: get
    collection: salesforce_records
    description: Get one Salesforce record.
    params:
      objectType: {field: type, description: "Such as Account, Contact or Opportunity."}
      recordId: {field: id}
      fields: {type: array, items: string, use: fields, optional: true}
  salesforce_create_record:
    type: create
    collection: salesforce_records
    description: Add a record to Salesforce.
    params:
      objectType: {field: type, description: "Such as Account, Contact or Opportunity."}
      data: {type: object, use: merge, description: The record's fields and their values.}
    set: {id: "REC{{number}}"}
  salesforce_update_record:
    type: update
    collection: salesforce_records
    description: Change fields of a Salesforce record.
    params:
      objectType: {field: type, use: equals}
      recordId: {field: id}
      data: {type: object, use: merge, description: The fields to change and their new values.}
  salesforce_search:
    type: search
    collection: salesforce_records
    description: Find Salesforce records of any type by their text.
    params:
      searchTerm: {use: query}
      objects: {type: array, items: string, field: type, optional: true, description: Only these types of record.}
      limit: {type: integer, use: limit, default: 20}

  slack_send_message:
    type: create
    collection: slack_messages
    description: Post to a Slack channel, or write to one person.
    params:
      channel: {refers_to: [slack_channels, slack_users], description: "The id or name of a channel or a user."}
      text: string
      threadTs: {optional: true, description: The timestamp of the message to reply to.}
    set: {user: U001, timestamp: "{{now}}"}
  slack_get_messages:
    type: list
    collection: slack_messages
    description: Get a Slack channel's messages, newest first.
    order: -timestamp
    params:
      channel: {refers_to: [slack_channels, slack_users], description: "The id or name of a channel or a user."}
      limit: {type: integer, use: limit, default: 20}
      oldest: {type: time, use: at_least, field: timestamp, optional: true}
      latest: {type: time, use: at_most, field: timestamp, optional: true}
  slack_search_messages:
    type: search
    collection: slack_messages
    description: Find Slack messages in every channel, newest first.
    order: -timestamp
    params:
      query: {description: "Words in the message. user:U002 and channel:C001 narrow it by id."}
      sort: {use: ignore, optional: true}
      limit: {type: integer, use: limit, default: 20}
  slack_list_channels:
    type: list
    collection: slack_channels
    description: List Slack's channels.
    params:
      types: {field: type, enum: [public, private, mpim, im, all], default: public, wildcard: all}
      limit: {type: integer, use: limit, default: 50}
  slack_get_user_info:
    type: get
    collection: slack_users
    description: Get a Slack user's name, email address and title.
    params:
      userId: {field: id, description: Such as U002.}
  slack_set_status:
    type: update
    collection: slack_users
    description: Change your own status in Slack.
    where: {id: U001}
    params:
      statusText: string
      statusEmoji: {default: ""}
      expirationMinutes: {type: integer, default: 0, description: 0 keeps it until it is changed.}

  calendar_list_events:
    type: list
    collection: calendar_events
    description: List the events in Google Calendar, earliest first. Today is Wednesday, 4 March 2026.
    order: start
    params:
      calendarId: {use: ignore, optional: true}
      timeMin: {type: time, use: at_least, field: end, optional: true}
      timeMax: {type: time, use: at_most, field: start, optional: true}
      maxResults: {type: integer, use: limit, default: 10}
  calendar_create_event:
    type: create
    collection: calendar_events
    description: Put an event in Google Calendar. Today is Wednesday, 4 March 2026.
    params:
      summary: {description: The event's title.}
      description: string?
      start: time
      end: time
      attendees: {type: array, items: string, default: [], description: Email addresses.}
      location: string?
    set: {calendarId: primary}
    guards:
      - {where: {end: {at_least: "{{args.start}}"}}, message: An event cannot end before it starts.}
  calendar_update_event:
    type: update
    collection: calendar_events
    description: Change an event in Google Calendar.
    params:
      eventId: {field: id}
      summary: string?
      description: string?
      start: time?
      end: time?
  calendar_delete_event:
    type: delete
    collection: calendar_events
    description: Remove an event from Google Calendar.
    params:
      eventId: {field: id}
      sendNotifications: {type: boolean, use: ignore, optional: true}

  gmail_search:
    type: search
    collection: emails
    description: Find messages in Gmail, newest first. Gives their headers without their bodies.
    order: -date
    returns: [from, to, subject, date, labels]
    params:
      query: {description: "Words in the message. from:word, to:word and subject:word look in one header."}
      maxResults: {type: integer, use: limit, default: 10}
      labelIds: {type: array, items: string, use: contains, field: labels, optional: true, description: "Such as INBOX, UNREAD or SENT."}
  gmail_read_message:
    type: get
    collection: emails
    description: Get one whole message from Gmail.
    params:
      messageId: {field: id}
      format: {use: ignore, optional: true}
  gmail_send:
    type: create
    collection: emails
    description: Send a message from Gmail.
    params:
      to: {type: array, items: string}
      cc: {type: array, items: string, optional: true}
      bcc: {type: array, items: string, optional: true}
      subject: string
      body: string
      isHtml: boolean?
      replyToMessageId: {refers_to: emails, optional: true}
    set: {from: noor@larkspur.example, date: "{{now}}", labels: [SENT]}
  gmail_create_draft:
    type: create
    collection: email_drafts
    description: Save a message in Gmail without sending it.
    params:
      to: {type: array, items: string}
      subject: string
      body: string
    set: {id: "DRAFT{{number}}", date: "{{now}}"}

  jira_search_issues:
    type: search
    collection: jira_issues
    description: Find Jira issues with JQL. The projects are SHOP and OPS.
    params:
      jql: {use: sql, description: "Such as project = SHOP AND status != Done, or text ~ \"boxes\"."}
      maxResults: {type: integer, use: limit, default: 50}
      fields: {type: array, items: string, use: fields, optional: true}
  jira_get_issue:
    type: get
    collection: jira_issues
    description: Get one Jira issue with its comments.
    params:
      issueKey: {field: id, description: Such as SHOP-101.}
      expand: {type: array, items: string, use: ignore, optional: true}
  jira_create_issue:
    type: create
    collection: jira_issues
    description: Open a Jira issue.
    params:
      projectKey: {field: project, description: Such as SHOP or OPS.}
      issueType: {description: "Such as Task, Bug or Story."}
      summary: {description: The issue's title.}
      description: string?
      priority: {enum: [Highest, High, Medium, Low, Lowest], default: Medium}
      assignee: string?
      labels: {type: array, items: string, default: []}
    set:
      id: "{{args.projectKey}}-{{number}}"
      key: "{{args.projectKey}}-{{number}}"
      status: Open
      reporter: noor
      created: "{{now}}"
      updated: "{{now}}"
      comments: []
  jira_update_issue:
    type: update
    collection: jira_issues
    description: Change a Jira issue's fields or its status.
    params:
      issueKey: {field: id}
      fields: {type: object, use: merge, optional: true, description: The fields to change and their new values.}
      transition: {field: status, optional: true, description: "The new status, such as In Progress or Done."}
    set: {updated: "{{now}}"}
  jira_add_comment:
    type: update
    collection: jira_issues
    description: Comment on a Jira issue.
    params:
      issueKey: {field: id}
      body: {use: append, field: comments}
    set: {updated: "{{now}}"}

  github_search_repos:
    type: search
    collection: github_repos
    description: Find repositories on GitHub. The company's are owned by larkspur.
    params:
      query: string
      sort: {use: sort, enum: [stars, forks, updated], default: stars}
      limit: {type: integer, use: limit, default: 10}
  github_list_issues:
    type: list
    collection: github_issues
    description: List a GitHub repository's issues.
    params:
      owner: string
      repo: string
      state: {enum: [open, closed, all], default: open, wildcard: all}
      labels: {type: array, items: string, use: contains, optional: true}
      limit: {type: integer, use: limit, default: 30}
  github_create_issue:
    type: create
    collection: github_issues
    description: Open an issue in a GitHub repository.
    params:
      owner: string
      repo: string
      title: string
      body: string?
      labels: {type: array, items: string, default: []}
      assignees: {type: array, items: string, default: []}
    set: {number: "{{number}}", state: open, author: noor}
    guards:
      - collection: github_repos
        where: {owner: "{{args.owner}}", name: "{{args.repo}}"}
        message: "There is no repository {{args.owner}}/{{args.repo}}. Find one with github_search_repos."
  github_list_prs:
    type: list
    collection: github_prs
    description: List a GitHub repository's pull requests.
    params:
      owner: string
      repo: string
      state: {enum: [open, closed, all], default: open, wildcard: all}
      limit: {type: integer, use: limit, default: 30}

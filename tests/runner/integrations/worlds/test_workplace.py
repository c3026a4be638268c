import inspect

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from housecall.integrations.worlds.host import WorldHost
from housecall.protocol.results.worlds import WorldRecord
from tests.runner.integrations.worlds.shop import ids

# The names that Open Model Gym's harness declares; those after a semicolon are optional.
GYM = {
    "gdrive_search": "query; limit includeShared",
    "gdrive_read_file": "fileId; exportFormat",
    "gdrive_create_file": "name content; mimeType folderId",
    "gdrive_share_file": "fileId email; role sendNotification",
    "sheets_read": "spreadsheetId range; valueRenderOption",
    "sheets_write": "spreadsheetId range values;",
    "sheets_append": "spreadsheetId range values;",
    "sheets_create": "title; sheetNames initialData",
    "salesforce_query": "soql; limit",
    "salesforce_get_record": "objectType recordId; fields",
    "salesforce_create_record": "objectType data;",
    "salesforce_update_record": "objectType recordId data;",
    "salesforce_search": "searchTerm; objects limit",
    "slack_send_message": "channel text; threadTs",
    "slack_get_messages": "channel; limit oldest latest",
    "slack_search_messages": "query; sort limit",
    "slack_list_channels": "; types limit",
    "slack_get_user_info": "userId;",
    "slack_set_status": "statusText; statusEmoji expirationMinutes",
    "calendar_list_events": "; calendarId timeMin timeMax maxResults",
    "calendar_create_event": "summary start end; description attendees location",
    "calendar_update_event": "eventId; summary description start end",
    "calendar_delete_event": "eventId; sendNotifications",
    "gmail_search": "query; maxResults labelIds",
    "gmail_read_message": "messageId; format",
    "gmail_send": "to subject body; cc bcc isHtml replyToMessageId",
    "gmail_create_draft": "to subject body;",
    "jira_search_issues": "jql; maxResults fields",
    "jira_get_issue": "issueKey; expand",
    "jira_create_issue": "projectKey issueType summary; description priority assignee labels",
    "jira_update_issue": "issueKey; fields transition",
    "jira_add_comment": "issueKey body;",
    "github_search_repos": "query; sort limit",
    "github_list_issues": "owner repo; state labels limit",
    "github_create_issue": "owner repo title; body labels assignees",
    "github_list_prs": "owner repo; state limit",
}


@pytest.fixture(scope="module")
def stage():
    return WorldHost("workplace")


@pytest.fixture
def call(stage):
    with stage.fresh() as world:
        yield lambda tool, /, **args: world.call(tool, args)


def test_it_has_the_gyms_36_tools_with_their_arguments(stage):
    with stage.fresh() as world:
        assert len(world.tools) == len(GYM) == 36
        for name, _, schema in world.tools:
            Draft202012Validator.check_schema(schema)
            required, optional = (part.split() for part in GYM[name].split(";"))
            assert (schema.get("required", []), set(schema["properties"])) == (required, {*required, *optional})
            assert list(inspect.signature(world.functions()[name]).parameters) == required + optional


def test_the_gyms_everyday_scenario_can_be_done(call):
    (message,) = call("slack_search_messages", query="Quarterly Review", count=5)["records"]
    name = call("slack_get_user_info", userId=message["user"])["name"]
    assert (message["user"], name) == ("U004", "David Brown")
    issue = call("jira_create_issue", projectKey="PROJ", issueType="Task", summary="Follow-ups", description=name)
    assert call("jira_get_issue", issueKey="PROJ-104") == issue
    event = call("calendar_create_event", summary="Review", start="2026-03-09T14:00:00", end="2026-03-09T15:00:00")
    assert ids(call("calendar_list_events", timeMin="2026-03-07")) == [event["id"], "EVT003"]


def test_drive(call):
    made = call("gdrive_create_file", name="todo.txt", content="order boxes")
    (found,) = call("gdrive_search", query="boxes")["records"]
    assert "content" not in found
    assert call("gdrive_read_file", fileId=found["id"]) == made
    assert call("gdrive_share_file", fileId=made["id"], email="a@b.example")["role"] == "reader"
    assert "no record" in call("gdrive_share_file", fileId="FILE999", email="a@b.example")["error"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("Targets", [["Quarter", "Bikes"], ["Q1", 180], ["Q2", 260]]),
        ("'targets'!B2:B9", [[180], [260]]),
        ("$C$2", [[24]]),
        ("Orders!c:d", [["Bikes", "Total"], [24, 67200], [40, 36000]]),
        ("Targets!2:2", [["Q1", 180]]),
        ("Targets!A3:B", [["Q2", 260]]),
    ],
)
def test_a_range_is_read(call, cells, values):
    assert call("sheets_read", spreadsheetId="SHEET001", range=cells)["values"] == values


def test_a_write_to_a_sheet_keeps_its_other_cells(call):
    sheet = call("sheets_create", title="T", sheetNames=["A", "B"], initialData={"A": [["x", "y"]]})["id"]
    call("sheets_write", spreadsheetId=sheet, range="A!B1", values=[["z"]])
    call("sheets_append", spreadsheetId=sheet, range="A!A:B", values=[[1, 2]])
    assert call("sheets_write", spreadsheetId=sheet, range="B!B2", values=[[3]])["tabs"] == {
        "A": [["x", "z"], [1, 2]],
        "B": [[], ["", 3]],
    }
    for cells, error in [("C!A1", "no tab"), ("A!A0", "not a range"), ("A!ZZ9999999", "nearer to A1")]:
        assert error in call("sheets_write", spreadsheetId=sheet, range=cells, values=[[1]])["error"]
    plain = call("sheets_create", title="Plain")["id"]
    assert call("sheets_append", spreadsheetId=plain, range="Sheet1!A1", values=[[1]])["tabs"] == {"Sheet1": [[1]]}


def test_salesforce(call):
    lead = call("salesforce_create_record", objectType="Lead", data={"Name": "Quickfox North", "Rating": "Cold"})["id"]
    call("salesforce_update_record", objectType="lead", recordId=lead, data={"Rating": "Hot"})
    got = call("salesforce_get_record", objectType="Lead", recordId=lead, fields=["rating"])
    assert got == {"id": lead, "Rating": "Hot"}
    assert ids(call("salesforce_search", searchTerm="quickfox", objects=["Account", "Lead"])) == ["ACC003", lead]
    assert "no record" in call("salesforce_get_record", objectType="Account", recordId=lead)["error"]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("SELECT Id, Name FROM Contact", ["CON001", "CON002"]),
        ("select count() from account where industry = 'retail';", ["ACC001"]),
        ("SELECT Id FROM Account WHERE AnnualRevenue > 900000 ORDER BY AnnualRevenue DESC", ["ACC003", "ACC001"]),
        ("SELECT Id FROM Account ORDER BY Name DESC LIMIT 1", ["ACC003"]),
        ("SELECT Id FROM Account WHERE Name LIKE '%and%'", ["ACC002"]),
        ("SELECT Id FROM Account WHERE Name NOT LIKE '_uick%' AND Name != 'O\\'Neill'", ["ACC001", "ACC002"]),
        ("SELECT Id FROM Opportunity WHERE CloseDate <= 2026-02-11", ["OPP002"]),
        ("SELECT Id FROM Case", []),
    ],
)
def test_soql(call, query, found):
    assert ids(call("salesforce_query", soql=query)) == found


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("project = SHOP AND status != Done", ["SHOP-101", "SHOP-102"]),
        ('status = Done OR project = SHOP AND status = "In Progress"', ["SHOP-101", "OPS-103"]),
        ("(status = Done OR project = SHOP) AND NOT priority IN (High, Low)", ["SHOP-102"]),
        ("assignee IS EMPTY", ["SHOP-102"]),
        ("labels IS NOT EMPTY AND labels NOT IN (launch)", ["SHOP-101"]),
        ('text ~ "forks"', ["OPS-103"]),
        ('summary !~ "vat*" ORDER BY project ASC, created', ["OPS-103", "SHOP-102"]),
        ("ORDER BY created DESC", ["SHOP-101", "SHOP-102", "OPS-103"]),
    ],
)
def test_jql(call, query, found):
    assert ids(call("jira_search_issues", jql=query)) == found


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("staus = Open", 'Did you mean "status"?'),
        ("status Open", "needs an operator"),
        ("(status = Open", 'needs ")" at its end'),
        ("status = In Progress", 'at "Progress"'),
        ("assignee = currentUser()", "cannot call currentUser()"),
        ("SELECT x", "needs FROM"),
        ("(" * 500, "nested deeper"),
    ],
    ids=lambda value: value[:30],
)
def test_a_query_that_cannot_be_read_says_where(call, query, error):
    assert error in call("jira_search_issues", jql=query)["error"]


def test_slack(call):
    sent = call("slack_send_message", channel="#sales", text="Quote sent")
    assert (sent["channel"], sent["user"]) == ("C003", "U001")
    assert ids(call("slack_get_messages", channel="C003")) == [sent["id"], "M001"]
    assert ids(call("slack_get_messages", channel="general", latest="2026-03-03T13:00:00+01:00")) == ["M003"]
    assert call("slack_send_message", channel="@david brown", text="Hi")["channel"] == "U004"
    assert "no record" in call("slack_send_message", channel="#nowhere", text="Hi")["error"]
    assert [call("slack_list_channels", **args)["total"] for args in ({}, {"types": "all"})] == [3, 4]
    call("slack_set_status", statusText="Out riding")
    assert call("slack_get_user_info", userId="U001")["statusText"] == "Out riding"


def test_calendar(call):
    call("calendar_update_event", eventId="EVT001", start="2026-04-01T10:00:00Z", end="2026-04-01T11:00:00Z")
    call("calendar_delete_event", eventId="EVT002")
    assert ids(call("calendar_list_events")) == ["EVT003", "EVT001"]
    assert "ISO 8601" in call("calendar_create_event", summary="S", start="Monday", end="2026-03-09")["error"]
    assert "cannot end" in call("calendar_create_event", summary="S", start="2026-03-10", end="2026-03-09")["error"]


def test_gmail(call):
    assert ids(call("gmail_search", query="is:unread from:maren")) == ["MSG003"]
    sent = call("gmail_send", to="maren@harbourwheels.example", subject="Re", body="Today", replyToMessageId="MSG003")
    assert call("gmail_create_draft", to=["a@b.example"], subject="Re", body="Today")["id"] == "DRAFT1"
    assert ids(call("gmail_search", query="today", labelIds=["SENT"])) == [sent["id"]]
    assert call("gmail_read_message", messageId=sent["id"])["to"] == ["maren@harbourwheels.example"]


def test_jira(call):
    call("jira_update_issue", issueKey="SHOP-102", fields='{"assignee": "wen"}', transition="Done")
    call("jira_add_comment", issueKey="SHOP-102", body="Shipped")
    issue = call("jira_get_issue", issueKey="shop-102")
    assert (issue["assignee"], issue["status"], issue["comments"]) == ("wen", "Done", ["Shipped"])


def test_github(call):
    assert ids(call("github_search_repos", query="larkspur")) == [2, 1]
    assert call("github_create_issue", owner="larkspur", repo="shop", title="T", labels=["bug"])["number"] == 44
    assert ids(call("github_list_issues", owner="larkspur", repo="shop", labels=["bug"])) == [41, 44]
    assert ids(call("github_list_prs", owner="larkspur", repo="shop", state="all")) == [38, 40]
    assert "no repository a/b" in call("github_create_issue", owner="a", repo="b", title="T")["error"]


WORDS = "SHEET001 ACC001 Account C001 EVT001 SHOP-101 A1 ! : ( ) ' \" = ~ IN NOT LIKE id text 2026-03-04 [[1]] \ud800"
TEXT = st.text(max_size=5) | st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=4).map(" ".join)
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=10, deadline=None)
@given(st.data())
def test_no_arguments_break_a_tool_or_the_record(stage, data):
    with stage.fresh() as world:
        for name, _, schema in world.tools:
            keys = data.draw(st.sampled_from([schema.get("required", []), list(schema["properties"])]))
            result = world.call(name, {key: data.draw(TEXT | VALUES) for key in keys})
            assert world.calls[-1].error == result.get("error")
    assert WorldRecord.model_validate_json(world.record().model_dump_json()) == world.record()

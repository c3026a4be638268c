"""What counts as a secret, and what does not."""

import json
import re
import string
import uuid

import pytest

from housecall.device.submission import read_report
from housecall.evidence.traces.trace import without_credentials
from housecall.protocol.secrets import secrets_in, without_tokens
from housecall.protocol.suite.agent_target import AgentTarget
from housecall.protocol.suite.http_target import HttpTarget
from housecall.protocol.suite.targets import CommandTarget
from housecall.protocol.text import dump_json
from housecall.system.project import device_redactor
from housecall.system.redaction import MASK, MASK_FOR_A_MODEL, Redactor
from housecall.targets.templates import add_target_secrets
from tests.leaks.planted import phrase, token

RANDOM, PHRASE = token(1), phrase("a")
HEX = token(2, 32, "0123456789abcdef")
KEYS = [
    "sk-" + "proj-" + token(3, 48),
    "sk_" + "live_" + token(4),
    "ghp" + "_" + token(5, 36),
    "github" + "_pat_" + token(6, 60),
    "glpat" + "-" + token(7, 20),
    "gsk" + "_" + token(8, 52),
    "AI" + "za" + token(9, 35),
    "hf" + "_" + token(10, 34),
    "xox" + "b-1234-" + token(11),
    ".".join(["ey" + "J" + token(12), "ey" + "J" + token(13), token(14, 43)]),
]


def masked(env, text):
    return Redactor(secrets_in(env))(text)


@pytest.mark.parametrize(
    "name",
    """GITHUB_TOKEN STRIPE_SECRET_KEY OPENAI_API_KEY DB_PASSWORD PGPASSWORD MYSQL_PWD DB_PASS GH_PAT SECRET_KEY_BASE
    API_KEY_PROD GITHUB_TOKEN_2 npm_config__authToken clientSecret AZURE_OPENAI_KEY AWS_SESSION_TOKEN SSH_PASSPHRASE
    AWS_BEARER_TOKEN_BEDROCK HOUSECALL_FALLBACK_SECRET_KEY COSMOS_PRIMARY_KEY SHOP_API_TOKEN""".split(),  # noqa: SIM905
)
def test_a_variable_is_a_secret_by_its_name(name):
    assert masked({name: PHRASE}, f"got {PHRASE}.") == f"got {MASK}."


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DATABASE_URL", f"postgresql+psycopg://app:{PHRASE}@db:5432/shop", PHRASE),
        ("DATABASE_URL", "postgres://app:blue%40horse-1@db/shop", "blue@horse-1"),
        ("DATABASE_URL", f"app:{PHRASE}@tcp(db:3306)/shop", PHRASE),
        ("MYSQL_DSN", f"app:{PHRASE}@tcp(db:3306)/shop", PHRASE),
        ("ORDERS", f"postgres://app:{PHRASE}@db/shop?application_name=shop@prod", PHRASE),
        ("CACHE", f"redis://:{PHRASE}@cache:6379/0", PHRASE),
        ("HTTPS_PROXY", f"me:{PHRASE}@proxy:3128", PHRASE),
        ("SENTRY_DSN", f"https://{HEX}@errors.example/7", HEX),
        ("ALERTS", f"https://hooks.example/services/T01/B02/{RANDOM}", RANDOM),
        ("BLOB", f"https://files.example/a?sv=2024&sig={PHRASE}", PHRASE),
        ("STORAGE", f"AccountName=shop;AccountKey={RANDOM}==;Suffix=example", f"{RANDOM}=="),
        ("CONNINFO", f"host=db password={PHRASE} dbname=shop", PHRASE),
        ("JAVA_OPTS", f"-Xmx1g -Ddb.password={PHRASE}", PHRASE),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"team=shop,Authorization=Bearer%20{PHRASE}", PHRASE),
        ("ACCOUNT", json.dumps({"project": "shop", "client_secret": PHRASE}), PHRASE),
        ("TOKEN_FOR_DEPLOYS", RANDOM, RANDOM),
        ("CONNECTION", f"Server=db;User Id=app;Pwd={PHRASE};", PHRASE),
        ("CONNECTION", f"DRIVER=sql;UID=app;PWD={PHRASE}", PHRASE),
        ("OTEL_EXPORTER_OTLP_HEADERS", f"x-dataset=shop,x-team={RANDOM}", RANDOM),
        ("VAULT_SECRET_ID", HEX, HEX),
        ("SMTP_PASS", "abcd efgh ijkl mnop", "abcd efgh ijkl mnop"),
        ("DB_PASSWORD", f"/{RANDOM}_x", f"/{RANDOM}_x"),
        ("API_KEYS", f"{HEX},{RANDOM}", RANDOM),
        ("AWS_SECRET_ACCESS_KEY", f"/{RANDOM}/{HEX}", f"/{RANDOM}/{HEX}"),
        ("DB_PASSWORD", "xkqjzhwpvm", "xkqjzhwpvm"),
        ("DB_PASSWORD", "sunflower", "sunflower"),
        ("QUEUE", "amqp://shop:sunflower@queue", "sunflower"),
        *(("ANYTHING", key, key) for key in KEYS),
    ],
)
def test_a_variable_holds_a_secret_by_its_form(name, value, secret):
    assert Redactor(secrets_in({name: value})).known(f"got {secret} back") == f"got {MASK} back"


@pytest.mark.parametrize(
    "setting",
    [
        "PATH=/usr/local/bin:/usr/bin:/nix/store/" + HEX + "-python/bin",
        "PWD=/home/me/shop",
        f"PWD=/Users/Me/{HEX}",
        "OPENAI_API_KEY=not-needed",
        "SHOP_API_KEY=your-api-key-here",
        "AWS_SECRET_ID=prod/shop-db",
        "OLDPWD=/home/me/other",
        "SSH_AUTH_SOCK=/tmp/ssh-Xk3f9aQ2mZ/agent.41",
        "MODEL=gpt-4o-mini-2024-07-18",
        "TOKEN_MODEL=meta-llama/Meta-Llama-3.1-70B-Instruct",
        "TOKEN_ENCODING=cl100k_base",
        "TOKENIZERS_PARALLELISM=disabled",
        "MAX_TOKENS=10000000",
        "DB_PASSWORD=password",
        "POSTGRES_PASSWORD=postgres",
        "SECRET_KEY=development",
        "LOCAL_API_KEY=placeholder",
        "DB_PASSWORD=${OTHER_PASSWORD}",
        "DATABASE_URL=postgres://postgres:postgres@localhost:5432/postgres",
        "DATABASE_URL=postgres://user:password@localhost/shop",
        "REGISTRY=https://packages.example:8443/npm/@shop/agent",
        "PASSWORD_FILE=/run/secrets/db",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/me/account.json",
        "PRIVATE_KEY=~/.ssh/id_ed25519",
        "TOKEN_URL=https://login.example/oauth2/token",
        "SECRET_NAME=prod/shop-db",
        "SORT_KEY=created_at",
        "GROUPING_KEY=customer_id",
        "CACHE_KEY=linux-py311",
        "AUTH_PROVIDER=microsoft",
        "GIT_AUTHOR_NAME=The Release Script",
        "KEYBOARD_LAYOUT=us-international",
        f"STRIPE_PUBLISHABLE_KEY=pk_live_{RANDOM}",
        f"GITHUB_SHA={HEX}",
    ],
)
def test_an_ordinary_variable_mangles_nothing(setting):
    name, _, value = setting.partition("=")
    text = f"Reset your password. {value} is set, as in {setting}"
    assert masked({name: value}, text) == text


def test_a_password_that_is_short_or_the_projects_name_is_masked_only_where_it_stands_as_the_password():
    env = {"DB_NAME": "bookshop", "DB_PASSWORD": "bookshop", "QUEUE": "amqp://me:warehouse@q/warehouse", "PW": "tiger7"}
    assert masked(env, "The bookshop has a warehouse and tiger7") == "The bookshop has a warehouse and tiger7"
    for printed in (str(env), json.dumps(env), dump_json(env).decode(), " ".join(map("=".join, env.items()))):
        assert [masked(env, printed).count(word) for word in ("bookshop", "warehouse", "tiger7")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        *(("log\n{} end", key) for key in KEYS),
        (r"log\n{}", KEYS[0]),
        ("Authorization: Bearer {}", RANDOM),
        ("postgres://app:{}@db/shop", RANDOM),
        ("https://files.example/a?se=1&sig={}&sp=r", RANDOM),
        ("https://files.example/a?X-Amz-Signature={}", HEX),
        ("-----BEGIN RSA " + "PRIVATE KEY-----{}-----END", f"\n{token(15, 64)}\n{token(16, 20)}==\n"),
    ],
)
def test_a_key_that_the_device_does_not_know_is_masked_by_its_form(text, key):
    redact, said = Redactor(), text.format(key)
    assert redact(said) == text.format(MASK) and redact.may_change(dump_json([said]))
    assert redact.overwrite(b"\xff" + said.encode()) == b"\xff" + text.format("*" * len(key)).encode()
    assert redact.known(said) == said


@pytest.mark.parametrize(
    "text",
    [
        "the task-management-system-overview-2024-10 and risk_assessment_for_the_quarter",
        f"desk-{RANDOM}",
        "sk-learn-compatible-estimators-and-more",
        "Use Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
        "postgres://user:password@localhost and https://example.com:8443/@me",
        "https://example.com/?sort_key=created_at_descending&page=2",
        f"commit {HEX}, order {uuid.UUID(HEX)}",
        "claude-3-5-sonnet-20241022 and hf_hub_download",
    ],
)
def test_ordinary_text_has_no_key(text):
    assert Redactor()(text) == text


def test_the_files_that_an_agent_may_read_count_and_an_example_does_not(tmp_path):
    (tmp_path / ".env.local").write_text(f"A_TOKEN={phrase('local')}\r\n", "utf-16")
    (tmp_path / ".envrc").write_text(f"use flake\nexport B_TOKEN='{phrase('rc')}'\n")
    (tmp_path / ".env.example").write_text("C_TOKEN=put-yours-here\n")
    (tmp_path / ".env.vault").write_bytes(b"\0\1\2")
    (tmp_path / ".env").mkdir()
    said = f"{phrase('local')} {phrase('rc')} put-yours-here"
    assert device_redactor({}, tmp_path)(said) == f"{MASK} {MASK} put-yours-here"


def knowing(target, **variables):
    add_target_secrets(redact := Redactor(), target, variables)
    return redact


def test_what_is_written_into_a_target_is_a_secret_and_the_rest_of_it_is_not():
    secrets = [*map(phrase, "abcdefgh"), HEX, RANDOM, token(20), token(21)]
    a, b, c, d, e, f, g, h, in_path, signature, code, own = secrets
    target = HttpTarget(
        url=f"http://me:{a}@127.0.0.1/hooks/{in_path}/chat?key={b}&sig={c}&code={code}&api-version=2024-10-21-preview",
        headers={"Authorization": f"Bearer {d}", "Cookie": f"sid={e}; theme=standard", "Accept": "application/json"}
        | {"X-Hub-Signature-256": f"t=17,v1={signature}", "X-Shop": own},
        body={"q": "{{input}}", "login": [{"api_key": f}], "author": "An Unknown Writer", "sort_key": "created_at"},
        before={"url": "/login", "body": {"password": g}},
        start=f"serve --api-key {h} --model gpt-4o-mini",
    )
    plain = "2024-10-21-preview standard application/json An Unknown Writer created_at gpt-4o-mini"
    assert knowing(target)(" ".join([*secrets, plain])) == f"{MASK} " * len(secrets) + plain


def test_so_is_what_a_command_or_an_mcp_server_is_given():
    a, b, c, d = map(phrase, "abcd")
    command = CommandTarget(run=f"SHOP_TOKEN={a} curl -H 'X-Api-Key: {b}' http://127.0.0.1/chat")
    assert knowing(command)(f"{a} {b}") == f"{MASK} {MASK}"
    servers = {"a": {"command": "serve", "args": ["--token", c], "env": {"PW": d}}, "b": {"url": f"http://h/{HEX}/mcp"}}
    assert knowing(AgentTarget(agent="pi", mcp_servers=servers))(f"{c} {d} {HEX}") == f"{MASK} {MASK} {MASK}"


def test_a_judge_reads_a_targets_variables_unless_they_are_secrets():
    variables = {"URL": f"http://h/{RANDOM}", "SHOP": "Corner Books", "MODEL": "gpt-4o-mini", "A_TOKEN": PHRASE}
    redact = knowing(HttpTarget(url="${URL}"), DB_PASSWORD="password", **variables)
    assert redact("Reset your password") == "Reset your password"
    said = f"{RANDOM}, Corner Books, gpt-4o-mini, {PHRASE}"
    assert redact(said) == f"{MASK}, {MASK}, gpt-4o-mini, {MASK}"
    mark = MASK_FOR_A_MODEL.format(number="N")
    assert re.sub(r"number \d+", "number N", redact.for_a_model(said)) == f"{mark}, Corner Books, gpt-4o-mini, {mark}"


@pytest.mark.parametrize(
    "path",
    [
        "/v1/chat/completions",
        "/v1beta1/models/gemini-2.5-pro:generateContent",
        "/openai/deployments/gpt-4o-mini-2024-07-18/chat",
        "/v1alpha1/meta-llama/Meta-Llama-3.1-70B-Instruct/Mixtral8x7B",
        "/api/getCustomerSupportAnswerV2/chatbot2024/20241022/internationalization",
        "/token/refresh_session/keys/validation",
        "/t/${TOKEN2024ABC9}/{{metadata.customer12345x}}/caf%C3%A9%20assistant",
    ],
)
def test_an_ordinary_path_is_its_own_label(path):
    assert HttpTarget(url=f"http://127.0.0.1:8000{path}").describe() == f"http://127.0.0.1:8000{path}"


@pytest.mark.parametrize(
    ("length", "alphabet"),
    [
        (24, string.ascii_letters + string.digits),
        (43, string.ascii_letters + string.digits + "-_"),
        (16, "0123456789abcdef"),
    ],
)
def test_no_generated_token_stays_in_a_label(length, alphabet):
    tokens = [token(seed, length, alphabet) for seed in range(1000)]
    assert [each for each in tokens if each in without_tokens(f"http://h/hooks/{each}/chat")] == []


@pytest.mark.parametrize("path", ["/hooks/{}", "/bot12345:{}/send", "/chat;jsessionid={}", "/{}/{{{{input}}}}"])
def test_labels_tell_tokens_apart_without_showing_them(path):
    tokens = [RANDOM, HEX, str(uuid.UUID(HEX))]
    labels = [HttpTarget(url="http://h" + path.format(each)).describe() for each in tokens]
    assert len(set(labels)) == 3 and not any(each[:8] in label for each in tokens for label in labels)
    assert list(map(without_tokens, labels)) == labels


def test_a_label_is_the_same_in_every_release_and_in_a_saved_baseline(tmp_path):
    url = f"http://h/token/{PHRASE}/chat"
    assert HttpTarget(url=url).describe() == "http://h/token/[hidden-975932]/chat"
    result = {"case_id": "a", "case_hash": "1", "outcome": "pass", "score": 1}
    run = {"id": "r", "suite": "s", "run": "default", "target": url, "judge": None, "status": "completed"}
    (tmp_path / "old.json").write_text(json.dumps(run | {"results": [result]}))
    assert read_report(tmp_path / "old.json").runs[0].target == HttpTarget(url=url).describe()


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        *((name, "abc", MASK) for name in ("auth.token", "token", "db.password", "apiKey", "http.header.set-cookie")),
        ("http.request.header.authorization", ["Basic abc"], MASK),
        ("request.signature", HEX, MASK),
        ("user.password", 123456, MASK),
        (
            "request",
            {"headers": [{"X-Api-Key": "abc", "Accept": "*"}]},
            {"headers": [{"X-Api-Key": MASK, "Accept": "*"}]},
        ),
    ],
)
def test_a_spans_credential_is_masked_by_its_name(name, value, kept):
    assert without_credentials(name, value, set()) == kept


def test_so_is_one_within_json():
    kept = without_credentials("llm.invocation_parameters", '{"max_tokens": 5, "api_key": "abc"}', set())
    assert json.loads(kept) == {"max_tokens": 5, "api_key": MASK}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gen_ai.usage.input_tokens", 120),
        ("llm.token_count.total", 120),
        ("gen_ai.token.type", "input"),
        ("time_to_first_token", 0.25),
        ("llm.new_token", "Hello"),
        ("cache.key", "orders:open"),
        ("code.function.signature", "find(order: int)"),
        ("session.id", HEX),
        ("has_password", True),
        ("input.value", '{"key":   "colour"}'),
    ],
)
def test_an_ordinary_attribute_stays(name, value):
    assert without_credentials(name, value, set()) == value

import json
import os
import resource
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from housecall.errors import UsageError
from housecall.protocol.limits import MIB
from housecall.protocol.suite.cases import Message
from housecall.protocol.suite.targets import CommandTarget
from housecall.targets.base import AgentError, AgentUnreachable, NotTheAgentsFault
from housecall.targets.command import CommandAgent
from tests.runner.evidence.workspaces.support import sandbox_hiding
from tests.runner.system.processes.support import ask, open_files, trial_in, write


def agent(command, folder, reads=(), **env):
    spec = CommandTarget(run=command, reads=list(reads))
    return CommandAgent(spec, suite_dir=folder, env={**os.environ, "PY": sys.executable, **env})


async def failure(command, folder, **trial):
    with pytest.raises(AgentError) as raised:
        await ask(agent(command, folder), trial_in(folder, **trial))
    return raised.value


@pytest.mark.parametrize(
    ("command", "message", "answer"),
    [
        ("cat", "$(touch x); `id` ${HOME} 'é' \x00", "$(touch x); `id` ${HOME} 'é' \x00"),
        ("cat", {"city": "Zürich"}, '{"city": "Zürich"}'),
        ("cat", " two\n\n", " two\n"),
        ("cat", "dos\r\n", "dos"),
        ("cat", "half \ud83d", "half \ufffd"),
        ("cat", "", ""),
        ("echo noise >&2", "hi", ""),
        (r"printf 'a\377b'", "hi", "a\ufffdb"),
    ],
)
async def test_the_input_goes_in_as_text_and_stdout_is_the_answer(tmp_path, command, message, answer):
    assert (await ask(agent(command, tmp_path), trial_in(tmp_path), message)).output == answer


async def test_it_runs_in_the_workspace_and_knows_the_suite_and_conversation_but_no_credential(tmp_path):
    command = 'pwd; echo "$HOUSECALL_SUITE_DIR"; echo "$HOUSECALL_CONVERSATION_ID"; '
    command += 'echo "${HOUSECALL_HISTORY_FILE-no history}"; echo "${HOUSECALL_API_KEY-no key}"'
    trial = trial_in(tmp_path)
    answer = await ask(agent(command, tmp_path, HOUSECALL_HISTORY_FILE="stale", HOUSECALL_API_KEY="key"), trial)
    assert answer.output.split("\n") == [
        str(trial.folder),
        str(tmp_path),
        trial.conversation_id,
        "no history",
        "no key",
    ]


async def test_earlier_turns_are_in_a_file_outside_the_workspace_which_is_then_removed(tmp_path):
    history = [Message(role="user", content="Hi"), Message(role="assistant", content="Hello\n€")]
    command = 'echo "$HOUSECALL_HISTORY_FILE"; cat "$HOUSECALL_HISTORY_FILE"'
    trial = trial_in(tmp_path)
    name, content = (await ask(agent(command, tmp_path), trial, history=history)).output.split("\n")
    assert json.loads(content) == [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello\n€"}]
    assert not Path(name).is_relative_to(trial.folder)
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("command", "kind", "ending"),
    [
        ("echo partial; seq 100 >&2; exit 3", AgentError, "\n99\n100"),
        ("echo only on stdout; exit 1", AgentError, "exited with code 1.\nonly on stdout"),
        ("kill -KILL $$", AgentError, "was killed by SIGKILL."),
        ("exit 139", AgentError, "how a shell reports SIGSEGV."),
        ("no-such-program", AgentUnreachable, "not found"),
        ("touch plain; ./plain", AgentUnreachable, "Permission denied"),
    ],
)
async def test_a_failure_says_how_it_ended_and_what_it_last_said(tmp_path, command, kind, ending):
    error = await failure(command, tmp_path)
    assert type(error) is kind
    assert str(error).endswith(ending)


@pytest.mark.parametrize("command", ["$PY agent.py", "./agent.py", "sh 'agent.py'|cat; exit 1", "$PY -m agent"])
async def test_a_file_left_in_the_suites_folder_gets_a_hint_and_never_counts_as_reached(tmp_path, command):
    write(tmp_path, {"agent.py": "print('hi')"})
    error = await failure(command, tmp_path)
    assert type(error) is AgentUnreachable
    assert '"$HOUSECALL_SUITE_DIR/agent.py"' in str(error)


@pytest.mark.parametrize(
    ("command", "hinted"),
    [
        ('$PY "$HOUSECALL_SUITE_DIR/agent.py"', False),
        ('cd "$HOUSECALL_SUITE_DIR" && $PY agent.py', False),
        ("false --config=agent.py " + "x" * 5000, True),
    ],
    ids=["by the variable", "after cd", "silent"],
)
async def test_an_agent_that_ran_and_failed_counts_as_reached(tmp_path, command, hinted):
    write(tmp_path, {"agent.py": "raise SystemExit('order not found')"})
    error = await failure(command, tmp_path)
    assert (type(error), "HOUSECALL_SUITE_DIR/agent.py" in str(error)) == (AgentError, hinted)


async def test_an_answer_may_be_exactly_as_large_as_the_limit(tmp_path):
    assert len((await ask(agent("cat; echo", tmp_path), trial_in(tmp_path), "x" * MIB)).output) == MIB


@pytest.mark.parametrize("command", [f"head -c {MIB + 1} /dev/zero", "yes; sleep 600"])
async def test_a_larger_answer_is_refused_by_name(tmp_path, command):
    assert str(await failure(command, tmp_path, timeout=600)).startswith("OutputTooLarge")


async def test_a_hung_command_times_out(tmp_path):
    assert str(await failure("sleep 600", tmp_path, timeout=0.1)).startswith("Timeout: no answer within 0.1 s")


async def test_running_out_of_files_at_any_step_is_not_blamed_on_the_agent_and_leaks_none(tmp_path):
    limits, refusals = resource.getrlimit(resource.RLIMIT_NOFILE), []
    before = open_files()
    for limit in range(3, 1000):
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
        try:
            answer = await ask(agent("cat", tmp_path), trial_in(tmp_path))
            break
        except NotTheAgentsFault as error:
            refusals.append(error)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert answer.output == "hi"
    assert refusals and all("Too many open files" in str(error) and not error.fatal for error in refusals)
    assert open_files() == before


async def confined_in(folder):
    return replace(trial_in(folder), sandbox=await sandbox_hiding(folder))


async def test_stderr_is_the_log_of_an_answer_and_of_every_failure(tmp_path):
    lines = "\n".join(map(str, range(1, 101)))
    assert (await ask(agent("seq 100 >&2", tmp_path), trial_in(tmp_path))).log == lines
    assert (await ask(agent("true", tmp_path), trial_in(tmp_path))).log is None
    for ending in ("exit 1", "yes", f"head -c {MIB + 1} /dev/zero"):
        assert (await failure(f"seq 100 >&2; {ending}", tmp_path)).log == lines


async def test_the_trials_variables_are_passed_on(tmp_path):
    trial = replace(trial_in(tmp_path), variables={"WORLD": "this one"})
    assert (await ask(agent('echo "$WORLD"', tmp_path, WORLD="stale"), trial)).output == "this one"


@pytest.mark.outside
async def test_confined_it_sees_of_the_suite_only_what_it_names_or_reads_and_still_gets_its_history(tmp_path):
    script = 'cat "$HOUSECALL_HISTORY_FILE"; echo; cd "$HOUSECALL_SUITE_DIR"; find . -type f ! -name "history*" | sort'
    write(tmp_path, {"my agent.sh": script, "lib/a": "", "conf.ini": "", "suite.yaml": "", "held/test.py": ""})
    command = 'sh "$HOUSECALL_SUITE_DIR/my agent.sh" --conf=${HOUSECALL_SUITE_DIR}/conf.ini "$HOUSECALL_SUITE_DIR" /'
    history = [Message(role="user", content="Hi")]
    answer = await ask(agent(command, tmp_path, ["lib"]), await confined_in(tmp_path), history=history)
    assert answer.output.split("\n") == ['[{"role":"user","content":"Hi"}]', "./conf.ini", "./lib/a", "./my agent.sh"]


@pytest.mark.outside
@pytest.mark.parametrize(
    ("code", "needed"),
    [("import helper", "helper.py"), ("open(__file__.replace('agent.py', 'data/my list.txt'))", "data/my list.txt")],
)
async def test_a_file_that_the_sandbox_hid_is_named_with_the_way_to_show_it(tmp_path, code, needed):
    write(tmp_path, {"agent.py": f"{code}\nprint('done')", needed: ""})
    command, trial = '$PY "$HOUSECALL_SUITE_DIR/agent.py"', await confined_in(tmp_path)
    with pytest.raises(AgentUnreachable) as raised:
        await ask(agent(command, tmp_path), trial)
    assert str(raised.value).endswith(f"list it under the target's reads: [{needed}].")
    assert (await ask(agent(command, tmp_path, [needed]), trial)).output == "done"


@pytest.mark.outside
async def test_changing_to_the_hidden_suites_folder_gets_a_hint(tmp_path):
    write(tmp_path / "suite", {"agent.py": ""})
    with pytest.raises(AgentError, match=r'Name it as "\$HOUSECALL_SUITE_DIR/agent.py"'):
        await ask(agent('cd "$HOUSECALL_SUITE_DIR" && $PY agent.py', tmp_path / "suite"), await confined_in(tmp_path))


@pytest.mark.parametrize(("name", "why"), [("lost", "does not exist"), ("link", "is a link that leads out")])
def test_reads_must_be_in_the_suites_folder(tmp_path, name, why):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    with pytest.raises(UsageError, match=f'"{name}" {why}'):
        agent("true", tmp_path, [name])

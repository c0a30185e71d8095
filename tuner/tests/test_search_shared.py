"""Several workers on one storage: a journal file, and a PostgreSQL server that the tests start."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import traceback
import uuid
from contextlib import ExitStack
from pathlib import Path

import optuna
import pytest
import sqlalchemy

from tuner.search import Outcome, Search, open_storage, read_space, write_t4
from variants.errors import UserError
from variants.space import Space

SPACE = Space({"A": [1, 2, 4, 8, 16], "B": [1, 2, 3, 4], "C": ["row", "column", "tiled"]})
PASSWORD = "s3cret-Horse"

WORKER = """
import json, sys
from pathlib import Path
from tuner.search import Outcome, Search, open_storage, read_space, replay

role, space, url = sys.argv[1:]
measured = read_space(Path(space))
storage = open_storage(url, lease_s=2)
if role == "survivor":
    tried = replay(measured, 16, storage=storage, pending=2)
    print(json.dumps(list(map(str, tried))))
else:
    search = Search(measured.space, name=measured.name, storage=storage)
    asked = [search.ask(16) for _ in range(5)]
    for config in asked[:2]:
        search.tell(Outcome(config, measured.times_us[config]))
    print(json.dumps(list(map(str, asked))), flush=True)
    sys.stdin.read()
"""

JOURNAL_WRITER = """
import os, sys

lock = open(sys.argv[1] + ".lockf", "ab")
os.lockf(lock.fileno(), os.F_LOCK, 0)
with open(sys.argv[1], "a") as journal:
    journal.write('{"op_code":4,"wor')
print("holding the lock", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def postgres():
    """The URL of a server on loopback, less the database's name."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not installed:
        pytest.skip("needs Debian's postgresql package")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:

        def run(program, *args):
            command = [installed[-1].with_name(program), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        run("initdb", "--no-sync", "--username=lab", "--pwfile=password", "--auth=password")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("pg_ctl", "start", "--log=log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}")
        yield f"postgresql://lab:{PASSWORD}@127.0.0.1:{port}"
        run("pg_ctl", "stop", "--mode=immediate")


def administer(postgres, statement):
    engine = sqlalchemy.create_engine(f"{postgres}/postgres", isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(statement)
    engine.dispose()


def new_database(postgres):
    name = f"lab_{uuid.uuid4().hex}"
    administer(postgres, f"CREATE DATABASE {name}")
    return f"{postgres}/{name}"


@pytest.fixture
def journal(tmp_path):
    return str(tmp_path / "study.log")


@pytest.fixture(params=["journal", "postgres"])
def url(request, journal):
    return journal if request.param == "journal" else new_database(request.getfixturevalue("postgres"))


@pytest.fixture
def start():
    """Starts Python scripts, and ends those that a test leaves running."""
    with ExitStack() as stack:

        def start(script, *args):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [sys.executable, "-c", script, *args]
            process = stack.enter_context(subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes))
            stack.callback(process.kill)
            return process

        yield start


def only_study(url):
    backend = open_storage(url).backend
    return optuna.load_study(study_name=None, storage=backend)


def refusal(action):
    """The message of the error, having checked that not even its traceback shows the password."""
    with pytest.raises(UserError) as caught:
        action()
    assert "Horse" not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_workers_share_a_search_and_outlive_one_that_is_killed(url, start, tmp_path):
    space = tmp_path / "space.json"
    write_t4(space, [Outcome(c, None if c["B"] == 4 else c["A"] + c["B"]) for c in SPACE.candidates])
    victim = start(WORKER, "victim", space, url)
    asked = json.loads(victim.stdout.readline())
    survivors = [start(WORKER, "survivor", space, url) for _ in range(2)]
    study = only_study(url)
    while len(study.trials) < 9 and all(worker.poll() is None for worker in survivors):
        time.sleep(0.1)
    victim.kill()

    tried = [config for worker in survivors for config in json.loads(worker.communicate(timeout=120)[0])]
    assert len(asked[:2] + tried) == len({*asked[:2], *tried}) == 16
    assert set(asked[2:]) <= set(tried)
    outcomes = Search(read_space(space).space, name=read_space(space).name, storage=url).outcomes()
    assert len(outcomes) == 16
    assert all(trial.value == trial.params["A"] + trial.params["B"] for trial in study.trials if trial.values)


@pytest.mark.parametrize(("budget", "gets_another"), [(1, False), (2, True)])
def test_the_slower_of_two_equal_claims_yields(url, monkeypatch, budget, gets_another):
    quick, slow = (Search(SPACE, storage=url, first=SPACE.candidates[:1]) for _ in range(2))
    enqueue, taken = slow.study.enqueue_trial, []

    def overtaken(params):
        taken.append(quick.ask(1))
        enqueue(params)

    monkeypatch.setattr(slow.study, "enqueue_trial", overtaken)
    with quick, slow:
        config = slow.ask(budget)
        assert config != taken[0] == SPACE.candidates[0]
        assert (config is not None) == gets_another


def test_a_new_configuration_does_not_take_the_place_of_one_that_was_given_up(journal, monkeypatch):
    leaving, quick, slow = (Search(SPACE, storage=journal, seed=seed) for seed in range(3))
    held, ask, taken = leaving.ask(2), slow.study.ask, []

    def overtaken():
        """After `slow` has seen a free place, and nothing to try again."""
        if not taken:
            taken.append(quick.ask(2))
            leaving.close()
        return ask()

    monkeypatch.setattr(slow.study, "ask", overtaken)
    with quick, slow:
        assert slow.ask(2) == held != taken[0]


def test_a_trial_that_never_got_its_parameters_expires(journal):
    with Search(SPACE, storage=open_storage(journal, lease_s=0.2)) as search:
        only_study(journal).ask()
        assert search.ask(1) is None
        assert search.awaits_others()
        time.sleep(0.25)
        assert search.ask(1) is not None


def test_a_slow_worker_keeps_its_claim_until_it_closes(journal):
    with Search(SPACE, storage=open_storage(journal, lease_s=1)) as slow:
        config = slow.ask(1)
        other = Search(SPACE, storage=open_storage(journal, lease_s=1), seed=1)
        assert other.ask(1) is None
        time.sleep(1.5)
        assert other.ask(1) is None
        assert other.awaits_others()
    with other:
        assert other.ask(1) == config


def test_an_answer_after_the_lease_ran_out_is_kept(journal):
    stalled = Search(SPACE, storage=open_storage(journal, lease_s=0.01))
    stalled._heartbeat.stopped.set()
    outcome = Outcome(stalled.ask(1), 3.0)
    time.sleep(0.05)
    other = Search(SPACE, storage=journal)
    other.ask(0)
    stalled.tell(outcome)
    assert [trial.state.name for trial in only_study(journal).trials] == ["FAIL", "COMPLETE"]
    assert other.outcomes() == [outcome]
    other.close()


def test_known_outcomes_enter_a_shared_study_once(url):
    known = [Outcome(c, None if c["B"] == 2 else 1.5, {"n": n}) for n, c in enumerate(SPACE.candidates[:6])]
    Search(SPACE, storage=url, known=known[:4]).close()
    with Search(SPACE, storage=url, known=known) as search:
        assert search.outcomes() == known
    assert len(only_study(url).trials) == 6


def test_other_names_and_other_choices_get_other_studies(journal):
    storage = open_storage(journal)
    Search(SPACE, name="H100", storage=storage, known=[Outcome(SPACE.candidates[0], 1.0)]).close()
    assert Search(SPACE, name="A100", storage=storage).outcomes() == []
    with Search(Space({**SPACE.params, "A": [1, 3]}), name="H100", storage=storage) as search:
        assert search.ask(1) is not None


def test_a_worker_killed_while_writing_the_journal_blocks_nobody(journal, start):
    with Search(SPACE, storage=journal) as search:
        writer = start(JOURNAL_WRITER, journal)
        assert writer.stdout.readline()
        writer.kill()
        search.tell(Outcome(search.ask(1), 1.0))
    assert len(Search(SPACE, storage=journal).outcomes()) == 1


def test_a_file_that_is_no_journal_is_left_alone(journal):
    Path(journal).write_text("my notes")
    assert "not an Optuna journal" in refusal(lambda: open_storage(journal))
    assert Path(journal).read_text() == "my notes"


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://lab:{password}@127.0.0.1:{port}/lab", "Connection refused"),
        ("postgresql://127.0.0.1:{port}/lab?password={password}", "Connection refused"),
        ("postgresql://lab:a@{password}@127.0.0.1:{port}/lab", "%40"),
        ("postgresql://lab:{password}/lab", "malformed"),
        ("postgresql:/lab:{password}@127.0.0.1:{port}/lab", "malformed"),
        ("host=127.0.0.1 password={password}", "malformed"),
        ("postgres://lab:{password}@127.0.0.1:{port}/lab", "no known kind"),
    ],
)
def test_a_bad_url_gets_one_line_without_the_password(form, cause):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = form.format(password=PASSWORD, port=deaf.getsockname()[1])
        assert cause in refusal(lambda: open_storage(url))


def test_a_missing_driver_names_the_extra(postgres, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "the extra postgres" in refusal(lambda: open_storage(f"{postgres}/postgres"))


def test_a_wrong_password_is_not_shown(postgres):
    url = f"{postgres}/postgres".replace("s3cret", "wrong")
    assert "authentication failed" in refusal(lambda: open_storage(url))


def test_losing_the_database_midway_is_explained(postgres):
    url = new_database(postgres)
    storage = open_storage(url)
    assert PASSWORD not in repr(storage)
    with Search(SPACE, storage=storage) as search:
        search.ask(2)
        administer(postgres, f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
        assert "does not exist" in refusal(lambda: search.ask(2))

import psycopg
import pytest
from command import every_row
from samples import FIX_ADD, RIGHT, WRONG

from rung.ops.home import Home
from rung.ops.plan import read_plan
from rung.projections.projector import Projector
from rung.schemas.errors import Unavailable


async def test_after_a_rebuild_every_view_holds_the_same_rows(rung, models):
    models.script(small=["\0\n" + WRONG], large=RIGHT)
    task_id = rung.json(*FIX_ADD)["task_id"]

    calls = rung.sql(
        f"SELECT role, input_tokens FROM llm_calls WHERE task_id = '{task_id}' ORDER BY attempt"
    )
    assert calls == [{"role": role, "input_tokens": 100} for role in ("small", "small", "large")]
    verdicts = f"SELECT passed FROM gate_results WHERE task_id = '{task_id}' AND gate = 'unit' ORDER BY finished_at"
    assert [row["passed"] for row in rung.sql(verdicts)] == [False, False, True]
    assert rung.sql(f"SELECT role, won_by FROM steps WHERE task_id = '{task_id}'") == [
        {"role": "large", "won_by": 3}
    ]

    before = every_row(rung)
    filled = "tasks steps llm_calls gate_results tries quota_usage events"
    assert all(before[view] for view in filled.split())
    with psycopg.connect(read_plan(Home(rung.home)).database.stack) as database:
        database.execute("DELETE FROM llm_calls; DROP TABLE tasks")
    assert rung("rebuild").status == 0
    assert every_row(rung) == before


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM events",
        "COMMIT; DELETE FROM events",
        "CREATE TEMP TABLE t (a int)",
        "SELECT pg_read_file('PG_VERSION')",
        "SELEC",
    ],
)
def test_sql_only_reads(rung, query):
    done = rung("sql", query)
    assert (done.status, done.err.startswith("rung: SQL: ")) == (2, True)


def test_sql_gives_json_its_own_types(rung):
    query = "SELECT sum(2::bigint) AS n, 0.5 AS x, '50%' AS s, '2026-01-02'::date AS d, NULL AS z"
    assert rung.sql(query) == [{"n": 2, "x": 0.5, "s": "50%", "d": "2026-01-02", "z": None}]


async def test_tables_that_rung_did_not_make_are_never_dropped(shared_home, log):
    url = read_plan(Home(shared_home)).database.stack
    with psycopg.connect(url, autocommit=True) as database:
        database.execute("CREATE DATABASE theirs")
    with psycopg.connect(theirs := url.removesuffix("rung") + "theirs") as database:
        database.execute("CREATE TABLE events (mine text)")
    with pytest.raises(Unavailable, match="'events' that rung did not make"):
        await Projector(log, theirs).rebuild()


def test_the_tables_recover_when_postgres_takes_back_its_last_commits(rung, models):
    models.script(small=RIGHT)
    task_id = rung.json(*FIX_ADD)["task_id"]
    rung("list")
    with psycopg.connect(read_plan(Home(rung.home)).database.stack) as database:
        database.execute("UPDATE tasks SET outcome = NULL WHERE task_id = %s", [task_id])
        database.execute(
            "UPDATE rung_projection p SET seq = e.seq, event_id = e.event_id FROM events e WHERE e.seq = p.seq - 3"
        )
        database.execute("DELETE FROM events WHERE seq > (SELECT seq FROM rung_projection)")
    assert rung.json("list")[-1]["outcome"] == "verified"

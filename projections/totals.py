"""What has happened in this home, summed up. Each row has its labels, and a `value`.

Those that alerts watch have rows of zero, since Prometheus sees no rise in a series' first value.
"""

from typing import NamedTuple


class Total(NamedTuple):
    meaning: str
    sql: str


TOTALS = {
    "tasks_ended": Total(
        "Tasks that have ended",
        """SELECT task_type, outcome, count(task_id) AS value
           FROM (SELECT task_type FROM tasks WHERE NOT imported UNION SELECT 'code') AS types
                CROSS JOIN unnest('{verified,untested,failed,cancelled,environment}'::text[])
                           AS outcome
                LEFT JOIN (SELECT * FROM tasks WHERE NOT imported) AS own USING (task_type, outcome)
           GROUP BY 1, 2""",
    ),
    "tries": Total(
        "Attempts at code that the gates have judged",
        """SELECT role, wanted::text AS passed, count(*) FILTER (WHERE passed = wanted) AS value
           FROM tries, unnest('{true,false}'::boolean[]) AS wanted GROUP BY 1, 2""",
    ),
    "try_seconds": Total(
        "The time of models, gates and loads that those attempts took",
        "SELECT role, sum(seconds) AS value FROM tries GROUP BY 1",
    ),
    "calls": Total(
        "Calls that have ended",
        """SELECT role, status, count(*) AS value FROM llm_calls JOIN tasks USING (task_id)
           WHERE status <> 'waiting' AND NOT imported GROUP BY 1, 2""",
    ),
    "tokens": Total(
        "Tokens of prompts and replies",
        """SELECT role, kind, sum(tokens) AS value
           FROM llm_calls JOIN tasks USING (task_id), LATERAL
                (VALUES ('input', input_tokens), ('output', output_tokens)) AS counts (kind, tokens)
           WHERE status = 'responded' AND NOT imported GROUP BY 1, 2""",
    ),
    "model_loads": Total(
        "Loads of local models",
        "SELECT host, role, count(*) AS value FROM model_loads GROUP BY 1, 2",
    ),
    "model_load_seconds": Total(
        "The time that those loads took",
        "SELECT host, role, sum(duration_s) AS value FROM model_loads GROUP BY 1, 2",
    ),
}

# These go down as well as up.
LEVELS = {
    "training_idle_seconds": Total(
        "The longest time for which an open run of training has had no news",
        """SELECT coalesce(max(extract(epoch FROM now() - greatest(started_at, (
                      SELECT max(time) FROM events WHERE task_id IN (
                          SELECT task_id FROM tasks WHERE batch_id = run_id))))), 0) AS value
           FROM training_runs WHERE ended_at IS NULL""",
    ),
    "canary_set_pass_ratio": Total(
        "The canary set's last pass rate",
        "SELECT value FROM canary_set WHERE value IS NOT NULL ORDER BY finished_at DESC LIMIT 1",
    ),
    "canary_set_dropped": Total(
        "Whether that is clearly lower than after the last training",
        """SELECT coalesce((SELECT has_dropped::int FROM canary_set
                            ORDER BY finished_at DESC LIMIT 1), 0) AS value""",
    ),
}

"""`/metrics` and the shipped settings, with real Prometheus and Alertmanager."""

import json
import re
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import debian
import httpx
import pytest
import yaml
from command import Rung
from hosting import put_on_path
from prometheus_client.parser import text_string_to_metric_families
from samples import FIX_ADD, RIGHT, WRONG, eventually, submit_questions, write

from rung.consumers.parts.snapshots.working_tree import list_files
from rung.ops.access import free_port

SHIPPED = Path(__file__).parents[1] / "ops/monitoring"
RULES = {
    it["alert"]: it
    for it in yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"][0]["rules"]
}
# For each alert, a series with values that are fine, and values that are not. One a minute.
CASES = {
    "RungDown": ('up{job="rung"}', "1x58 0", "0x60"),
    "RungSourceDown": ("rung_source_up", "1x60", "0x60"),
    "RungLogDamaged": ("rung_log_damaged", "0x60", "1x60"),
    "RungWorkerDown": ("rung_workers_up", "1x58 0 0", "1x50 0x10"),
    "RungProcessRestarting": ("rung_process_restarts_total", "9x55 10x5", "0+1x60"),
    "RungInteractiveWorkWaits": (
        'rung_queue_age_seconds{priority="interactive"}',
        "500x60",
        "700x60",
    ),
    "RungQueueStuck": ('rung_queue_age_seconds{state="server"}', "0x57 9x3", "9x60"),
    "RungTasksCannotRun": ('rung_tasks_ended_total{outcome="environment"}', "50x60", "0+1x60"),
    "RungNothingPasses": ('rung_tries_total{passed="false"}', "0+1x60", "0+9x60"),
    "RungModelsThrash": ("rung_model_load_seconds_total", "0+5x60", "0+30x60"),
    "RungQuotaNearlySpent": ('rung_quota_used_ratio{per="day"}', "0.8x60", "0.95x60"),
    "RungTablesLag": ("rung_projection_lag_events", "0x55 9000x5", "9000x60"),
    "RungDiskNearlyFull": ("rung_disk_free_bytes", "3000000000x60", "1000x60"),
    "RungTrainingStalled": ("rung_training_idle_seconds", "900x60", "4000x60"),
    "RungCanarySetFalls": ("rung_canary_set_dropped", "0x60", "0x59 1"),
    "RungGpuHot": ("rung_gpu_temperature_celsius", "80x60", "90x60"),
}


def scrape(rung):
    settings = rung.json("env")
    headers = {"Authorization": f"Bearer {settings['RUNG_API_TOKEN']}"}
    answer = httpx.get(f"{settings['RUNG_API_URL']}/metrics", headers=headers, timeout=30)
    families = text_string_to_metric_families(answer.raise_for_status().text)
    return {
        " ".join([it.name.removeprefix("rung_"), *filter(None, it.labels.values())]): it.value
        for family in families
        for it in family.samples
    }


def test_each_alert_fires_for_its_fault_and_not_before(tmp_path):
    def case(alert, values, fires):
        firing = {
            "expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})',
            "eval_time": "60m",
        }
        return {
            "interval": "1m",
            "input_series": [{"series": CASES[alert][0], "values": values}],
            "promql_expr_test": [firing | {"exp_samples": [{"labels": "{}", "value": 1}] * fires}],
        }

    tests = [case(alert, CASES[alert][1 + fires], fires) for alert in RULES for fires in (0, 1)]
    write(
        tmp_path,
        {"tests.yml": yaml.dump({"rule_files": [str(SHIPPED / "alerts.yml")], "tests": tests})},
    )
    command = [*debian.command("promtool", "prometheus"), "test", "rules", tmp_path / "tests.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_figures_are_those_of_the_log_and_cover_the_alerts_and_the_dashboard(own_rung, models):
    rung, card = (
        own_rung,
        'case "$*" in *temperature*) echo "1000, 4000, 61";; *) echo "Card, 4000";; esac',
    )
    put_on_path(rung, nvidia_smi=card)
    write(rung.home, {"stack.yaml": "worker: {name: w}"})
    rung.use(models.url, role={"quotas": [{"requests": 2, "per": "day"}]}, small=2)
    models.script(small=[WRONG, RIGHT])
    rung(*FIX_ADD)
    submit_questions(rung, 3)
    eventually(lambda: scrape(rung).get("queue_waiting call batch small") == 3)
    rung("list")
    expected = {
        "tasks_ended_total verified code": 1,
        "tasks_ended_total environment code": 0,
        "tries_total false small": 1,
        "tokens_total output small": 40,
        "quota_used_ratio day small requests": 1,
        "workers_up w": 1,
        "gpu_temperature_celsius 0 w": 61,
        "gpu_memory_used_bytes 0 w": 1000 * 2**20,
        "projection_lag_events": 0,
        "source_up tables": 1,
    }
    figures = scrape(rung)
    assert {name: figures.get(name) for name in expected} == expected
    assert figures["queue_age_seconds call batch small quota"] > 0
    used = re.findall(
        r"rung_(\w+)", "".join((SHIPPED / n).read_text() for n in ("alerts.yml", "dashboard.json"))
    )
    only_for_local_models = {"model_loads_total", "model_load_seconds_total"}
    assert set(used) - {name.split()[0] for name in figures} == only_for_local_models


@pytest.fixture
def start():
    with ExitStack() as running:

        def start(*command):
            process = running.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            running.callback(process.kill)

        yield start


def test_an_alert_reaches_the_webhook_when_a_worker_is_stopped(own_rung, models, start, tmp_path):
    def query(expression):
        with suppress(httpx.HTTPError):
            answer = httpx.get(f"http://{prometheus}/api/v1/query", params={"query": expression})
            return answer.raise_for_status().json()["data"]
        return {}

    write(own_rung.home, {"stack.yaml": "worker: off"})
    worker = Rung(tmp_path / "worker", tmp_path, own_rung.json("env", "--worker")).start(
        "worker", "--name=w"
    )
    try:
        folder = tmp_path / "m"
        prometheus, manager = (f"127.0.0.1:{free_port()}" for _ in range(2))
        options = ("--webhook", f"{models.url}/hook", "--alertmanager", manager)
        assert own_rung("monitoring", folder, *options).status == 0
        quicker = {
            "15s": "1s",
            "for: 2m": "for: 1s",
            "route:": "route:\n  group_wait: 0s",
        }
        for file in folder.glob("*.yml"):
            file.write_text(
                re.sub("|".join(quicker), lambda found: quicker[found[0]], file.read_text())
            )
        start(
            *debian.command("prometheus-alertmanager", "prometheus-alertmanager"),
            *(f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alerts"),
            *(f"--web.listen-address={manager}", "--cluster.listen-address="),
        )
        start(
            *debian.command("prometheus", "prometheus"),
            *(f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"),
            f"--web.listen-address={prometheus}",
        )
        eventually(lambda: query('rung_workers_up{host="w"} == 1').get("result"))
    finally:
        worker.terminate()
        own_rung.finish(worker)
    for panel in json.loads((folder / "dashboard.json").read_text())["panels"]:
        assert query(panel["targets"][0]["expr"]), panel["title"]
    told = eventually(
        lambda: [it for it in models.hooks if it["groupLabels"]["alertname"] == "RungWorkerDown"]
    )
    assert told[0]["alerts"][0]["annotations"]["summary"] == "No worker answers on w."


def test_the_settings_stay_out_of_snapshots_and_a_second_run_keeps_the_users_choices(rung, project):
    folder = project / "monitoring"
    rung(
        "monitoring",
        folder,
        "--target=a.test:1",
        "--alertmanager=b.test:2",
        "--webhook=http://c.test",
    )
    paths = {found.path for found in list_files(project).files}
    assert {"monitoring/alerts.yml", "monitoring/token", "monitoring/alertmanager.yml"} & paths == {
        "monitoring/alerts.yml"
    }
    again = rung.json("monitoring", folder, "--webhook=http://d.test")
    assert again == {
        "written": ["alertmanager.yml", "token"],
        "kept": ["targets.json", "alertmanagers.json"],
    }
    write(
        folder,
        {"alertmanager.yml": (mine := "# Mine\n" + (folder / "alertmanager.yml").read_text())},
    )
    assert "alertmanager.yml. An empty" in rung("monitoring", folder, "--webhook=http://e.test").out
    assert (folder / "alertmanager.yml").read_text() == mine

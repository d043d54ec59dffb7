import os
import signal
from pathlib import Path

import psutil
import pytest
from command import alive
from hosting import put_on_path, real_server, servers, use_tiny
from samples import ASK, FIX_ADD, eventually

from rung.consumers.inference.hub import choose_files
from rung.schemas.errors import Unavailable


def test_a_real_model_repairs_the_demo_and_its_server_dies_with_the_worker(own_rung):
    done = own_rung.installed("demo")
    assert (done.status, done.out.splitlines()[-1]) == (0, "Outcome: verified"), done.err
    assert "+++ b/numbers_kit.py" in done.out
    assert own_rung.sql("SELECT model FROM model_loads") == [
        {"model": "HuggingFaceTB/SmolLM2-360M-Instruct"}
    ]
    assert own_rung.sql("SELECT min(output_tokens) > 10 AS real FROM llm_calls") == [{"real": True}]

    worker = own_rung.pids()["worker"]
    (server,) = psutil.Process(worker).children()
    os.kill(worker, signal.SIGKILL)
    assert eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE, 5)


@pytest.mark.parametrize(
    ("content", "reason"), [(None, "is not a file"), (b"not a model", "cannot load")]
)
def test_a_model_file_that_does_not_load_is_a_fault_of_the_environment(rung, content, reason):
    registry = Path(rung.env["RUNG_REGISTRY"])
    registry.write_text("roles: {small: {model: {path: small.gguf}, give_up_after_s: 1}}")
    if content:
        registry.with_name("small.gguf").write_bytes(content)
    result = rung.json(*FIX_ADD)
    assert (result["outcome"], reason in result["reason"]) == ("environment", True)


def test_cancelling_while_a_model_loads_ends_its_server_and_frees_the_slot(own_rung):
    rung = own_rung
    use_tiny(rung, slow={})
    stalling = 'case "$*" in *slow.gguf*) while sleep 0.1; do :; done;; esac'
    put_on_path(rung, llama_server=f'{stalling}; exec {real_server()} "$@"')
    rung("up")
    running = rung.start(*ASK, "--json")
    (server,) = eventually(lambda: servers(rung))
    rung("cancel", rung.json("list")[-1]["task_id"])
    assert eventually(lambda: not alive([server]), timeout_s=10)
    assert (rung.finish(running).json["outcome"], rung.json("hosts")[0]["running"]) == (
        "cancelled",
        0,
    )


def test_a_quant_chooses_its_file_or_all_parts_of_it():
    parts = ["m-q8_0-00001-of-00002.gguf", "m-q8_0-00002-of-00002.gguf"]
    names = [
        "README.md",
        "m-q4_k_m-00001-of-00001.gguf",
        "m-q4_k_m.gguf",
        "mmproj-q8_0.gguf",
        *parts,
    ]
    assert choose_files(names, None, "Q4_K_M") == ["m-q4_k_m.gguf"]
    assert choose_files(names, None, "Q8_0") == choose_files(names, parts[0], "") == parts
    with pytest.raises(Unavailable, match=r"no Q5_0; it has .*m-q4_k_m\.gguf"):
        choose_files(names, None, "Q5_0")

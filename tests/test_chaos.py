from chaos import chaos
from labs import OneMachine


def test_random_kills_of_every_process_lose_nothing_and_repeat_no_recorded_call(tmp_path):
    found = chaos(OneMachine, tmp_path, tasks=60, kills=12, seed=1)
    assert found["kills"] == dict.fromkeys(OneMachine.victims, 2)
    assert found["outcomes"] == {"verified": 2, "untested": 58}

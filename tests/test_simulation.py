from collections import Counter

import pytest
from simulation import simulate

from rung.consumers.scheduler import decide, ledger


def test_every_invariant_holds_in_worlds_where_everything_goes_wrong():
    seen = Counter(type(copy.event).__name__ for seed in range(8) for copy in simulate(seed).log)
    assert {"LeasesExpired", "WorkDeferred", "WorkRefused", "CancelRequested"} <= seen.keys()


def test_a_seed_gives_the_same_world_again():
    assert simulate(3).log == simulate(3).log


@pytest.mark.parametrize(
    ("place", "name", "fault", "message"),
    [
        (ledger.Ledger, "used", lambda *_: ledger.Use(), "overrun"),
        (decide, "AGEING_S", 10**6, "starves"),
    ],
)
def test_the_simulation_notices_a_broken_rule(monkeypatch, place, name, fault, message):
    monkeypatch.setattr(place, name, fault)
    monkeypatch.setattr("simulation.PATIENCE_S", 3600)
    with pytest.raises(AssertionError, match=message):
        for seed in range(5):
            simulate(seed)

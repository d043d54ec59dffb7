from rung.consumers.dispatcher.agenda import Agenda


def test_interactive_tasks_go_first_and_then_those_at_hand():
    agenda = Agenda()
    agenda.hurry("urgent")
    for subject in ("cold", "ended", "warm", "urgent", "cold"):
        agenda.add(subject, is_at_hand=subject == "warm")
    agenda.forget("ended")
    assert [agenda.take(at_once=9) for _ in range(4)] == ["urgent", "warm", "cold", None]


def test_news_of_a_busy_task_is_kept_until_it_is_done():
    agenda = Agenda()
    agenda.add("a", is_at_hand=False)
    agenda.take(at_once=2)
    agenda.add("a", is_at_hand=True)
    assert (agenda.take(at_once=2), agenda.unfinished()) == (None, ["a"])
    agenda.done("a")
    assert agenda.take(at_once=2) == "a"
    agenda.done("a")
    assert agenda.unfinished() == []

from numbers_kit import keep_positive


def test_keeps_only_positive_numbers():
    assert keep_positive([3, -1, 0, 5]) == [3, 5]


def test_an_empty_list_stays_empty():
    assert keep_positive([]) == []

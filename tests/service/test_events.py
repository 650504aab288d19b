from firstseen.service.events import News
from tests.workspaces import make_incident


def test_only_material_changes_are_news():
    news = News()

    def told(silent=(), **changes):
        return [event.kind for event in news.of_open([make_incident(**changes)], silent)]

    assert told() == ["opened"]
    assert told(pps=1900.0, seconds=60) == []
    assert told(pps=2100.0) == ["changed"]
    assert told(pps=2100.0, attack="named") == ["changed"]
    assert told(["capture"], pps=2100.0, attack="named") == ["stale"]
    assert told(["capture"], pps=2100.0, attack="named") == []
    assert [event.kind for event in news.of_closed([make_incident()])] == ["closed"]


def test_one_that_opens_and_closes_between_two_looks_is_told_as_both():
    assert [event.kind for event in News().of_closed([make_incident()])] == ["opened", "closed"]


def test_one_live_sensor_keeps_an_incident_fresh():
    news, incident = News(), make_incident(sensors=["a", "b"])
    list(news.of_open([incident], []))
    assert list(news.of_open([incident], ["a"])) == []

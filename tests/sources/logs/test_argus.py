import pytest

from firstseen.errors import InputError
from firstseen.sources.reading import Reading
from tests.sources.reading_aids import COUNTS, ENDS, read, rows

HEADER = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,SrcPkts,Label\n"


def tcp(state, counts="9,3126,1070,5", start=1700000000, port=443):
    return f"{start},1.5,tcp,192.0.2.1,40000,   ->,198.51.100.7,{port},{state},{counts},\n"


def test_gives_ip_bytes_for_each_side():
    frame = read(HEADER + tcp("FSPA_FSPA", port="0x01bb"))
    assert rows(frame, "start", "end", *ENDS, *COUNTS) == [
        (1700000000, 1700000001.5, "192.0.2.1", 40000, "198.51.100.7", 443, "tcp", 5, 1000, 4, 2000)
    ]


@pytest.mark.parametrize(
    ("state", "counts", "expected"),
    [
        ("S_", "1,74,74,1", "half-open"),
        ("REQ", "1,74,74,1", "half-open"),
        ("sS", "2,148,74,1", "half-open"),
        ("SR_SA", "3,202,128,2", "half-open"),
        ("SA_SA", "3,214,140,2", "empty"),
        ("SA_", "1,60,60,1", "stray-reply"),
        ("ACC", "1,60,60,1", "stray-reply"),
        ("RST", "1,60,0,0", "stray-reply"),
        ("RST", "2,120,60,1", "bare"),
        ("FIN", "9,3126,1070,5", "established"),
    ],
)
def test_states(state, counts, expected):
    assert rows(read(HEADER + tcp(state, counts)), "state") == [(expected,)]


def test_totals_alone_are_shared_between_the_sides_that_spoke():
    header = HEADER.replace(",SrcBytes,SrcPkts", "")
    frame = read(header + tcp("SPA_SPA", "10,1140") + tcp("S_", "2,148", port=80))
    assert rows(frame, *COUNTS) == [(5, 500, 5, 500), (2, 120, 0, 0)]


def test_icmp_and_rows_that_are_not_ip():
    reading = Reading()
    content = (
        "1700000000,0,icmp,192.0.2.1,0x0103,   ->,192.0.2.2,0x5db6,URH,1,70,70,1,\n"
        "1700000000,0,arp,192.0.2.1,,  who,192.0.2.2,,INT,1,42,42,1,\n"
        "1700000000,0,35020,00:00:5e:00:53:01,0,   ->,01:80:c2:00:00:0e,0,INT,1,60,60,1,\n"
    )
    assert rows(read(HEADER + content, reading), "src_port", "dst_port") == [(3, 1)]
    assert reading.skipped == {"rows that are not IP flows": 2}


def test_status_records_of_one_connection_add_up_to_a_held_one():
    frame = read(HEADER + tcp("SPA_SA", "5,500,360,3") + tcp("PA_A", "2,150,84,1", start=1700000010))
    assert rows(frame, "state", "earlier_packets", "age") == [("established", 0, 1.5), ("held", 3, 11.5)]


def test_a_late_reset_belongs_to_its_connection():
    frame = read(HEADER + tcp("CON") + tcp("RST", "1,60,60,1", start=1700000020))
    assert rows(frame, "state") == [("established",)] * 2


def test_times_without_a_date_are_refused_with_the_command_that_prints_one():
    with pytest.raises(InputError, match=r"'20:49:25.926521', is not a date.*ra -n -u"):
        read(HEADER + tcp("S_", start="20:49:25.926521"))


@pytest.mark.parametrize(("listed_type", "state"), [("0x0000", "ECR"), ("0x0008", "ECO")])
def test_a_lone_echo_reply_comes_from_the_host_that_sent_it(listed_type, state):
    row = f"1700000000,0,icmp,192.0.2.1,{listed_type},  <-,198.51.100.7,0x0100,{state},1,70,0,0,\n"
    assert rows(read(HEADER + row), *ENDS, *COUNTS) == [
        ("198.51.100.7", 0, "192.0.2.1", 0, "icmp", 1, 56, 0, 0)
    ]


def test_later_fragments_of_ipv6_are_fragments():
    row = "1700000000,0,udp,2001:db8::1,4711,   ->,2001:db8::2,0,INT,1,1200,1200,1,\n"
    assert rows(read(HEADER + row), "src_port", "state") == [(0, "fragment")]

"""The scorecards' figures are only as true as the traffic that they are made from."""

import numpy as np
import pytest

from benchmarks.accuracy.fastnetmon import hosts_over
from benchmarks.accuracy.scenes import services, views
from benchmarks.accuracy.scenes.backbone import Backbone
from benchmarks.accuracy.scenes.floods import FLOODS
from benchmarks.accuracy.scenes.scene import BEGIN, IPV4, make_scene
from benchmarks.accuracy.scenes.streams import MIDNIGHT, render_all
from benchmarks.accuracy.scenes.views import View
from firstseen.flows.schema import SECOND, TCP, join_records
from firstseen.flows.state import State


def served(service, pps, seconds=20, one_in=1):
    streams = services.load(service, IPV4.target, (0, seconds), pps, 5000)
    return render_all(streams, np.random.default_rng(0), one_in)


def flows_of(batches):
    return join_records([batch.flows for batch in batches])


@pytest.mark.parametrize("service", services.SERVICES)
@pytest.mark.parametrize("one_in", [1, 1000])
def test_a_service_gets_the_load_that_was_asked_for(service, one_in):
    packets = views.inbound(served(service, 500 * one_in, one_in=one_in), IPV4.network)
    assert len(packets) == pytest.approx(10_000, rel=0.05)


@pytest.mark.parametrize("view", [View(), View(logged=True)])
def test_a_view_keeps_every_packet_and_sees_whole_connections(view):
    packets = served("web", 500)
    flows = flows_of(views.batches(packets, view))
    assert flows["src_packets"].sum() + flows["dst_packets"].sum() == len(packets)
    assert np.mean(flows["state"][flows["protocol"] == TCP] == State.ESTABLISHED) > 0.85


def test_a_flood_is_ten_times_the_load_before_it_and_a_seed_repeats_it():
    scene = make_scene("gre/one-way/0", 5)
    before = views.inbound(scene.packets[scene.packets["time"] < (MIDNIGHT + BEGIN) * SECOND], IPV4.network)
    flood_pps = len(scene.flood) / (np.ptp(scene.flood) / SECOND)
    assert scene.addresses == IPV4
    assert flood_pps >= 9 * np.sum(views.is_inside(before, "dst", IPV4.target)) / BEGIN > 0
    assert np.array_equal(scene.packets, make_scene("gre/one-way/0", 5).packets)
    assert not np.array_equal(scene.flood, make_scene("gre/one-way/0", 6).flood)


@pytest.mark.parametrize(("pps", "over"), [(17_000, []), (23_000, [IPV4.target])])
@pytest.mark.parametrize("logged", [False, True])
def test_the_thresholds_scale_samples_up_and_spread_long_records(pps, over, logged):
    flood = FLOODS["udp-few-hosts"].stream.at(IPV4.target, (0, 30), pps)
    packets = render_all([flood], np.random.default_rng(0), 100)
    assert hosts_over(views.batches(packets, View(one_in=100, logged=logged))) == over


def test_the_backbone_gives_mostly_lone_samples_and_packets_in_order():
    flows = join_records(list(Backbone(0, targets=5000).records(60_000)))
    assert np.mean(flows["src_packets"] == 1) == pytest.approx(0.76, abs=0.03)
    times = np.concatenate([block["time"] for block in Backbone(0, targets=5000).packets(60_000)])
    assert len(times) > 30_000
    assert np.all(np.diff(times) >= 0)

"""The server's inside, from bytes to tracks, with the clock in the test's hands."""

import math
from collections import Counter

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulation import Hall
from sigmatrack import Tracker
from sigmatrack_common import wire
from sigmatrack_common.observations import OBJECT, pack_objects, unpack_objects
from sigmatrack_common.settings import TrackerSettings
from sigmatrack_server.link.ingest import Ingest
from sigmatrack_server.link.nodes import MAX_HELD
from sigmatrack_server.link.timeline import ReplayTimeline
from sigmatrack_server.tracking import Engine, LiveView, ReorderBuffer
from tests.tracking import plain_site, watch

YEAR_S = 3.15e7


class Server:
    def __init__(self, site, model=None):
        self.committed = []
        self.buffer = ReorderBuffer(Engine(site, TrackerSettings()))
        self.view = LiveView(self.buffer)
        self.ingest = Ingest(site, self.buffer, ReplayTimeline(0, site.cameras), model)

    def commit(self, until):
        self.buffer.commit(until, lambda engine, frame: self.committed.append(engine.tracks(frame.time_s)))

    def take(self, now, message, route=None):
        data = message if isinstance(message, bytes) else wire.encode(message)
        answer = self.ingest.take(route or message.camera.encode(), data, now)
        self.view.show(self.ingest.accepted)
        self.ingest.accepted = []
        self.commit(self.ingest.watermark_s(now))
        self.now = now
        return answer

    def deliver(self, messages, delays=None):
        arrivals = [message.time_s + (delays(message) if delays else 0.01) for message in messages]
        for index in np.argsort(arrivals, kind="stable"):
            self.take(arrivals[index], messages[index])
        return self

    def live(self):
        return self.view.engine.tracks(self.now)

    def node(self, number):
        return self.ingest.describe(self.view.engine, self.now)[number]


def messages(frames):
    sequences = Counter()
    return [
        wire.ObservationsMessage(camera, sequences.update([camera]) or sequences[camera] - 1, time, pack_objects(*seen))
        for camera, time, *seen in frames
    ]


WALK = messages(watch(lambda time, _: [2 + time, 5]))
HALLS = [Hall(6, seconds=4, missed=0.1, clutter=0.5, synchronised=tied) for tied in (False, True)]


@pytest.mark.parametrize("hall", HALLS, ids=["unsynchronised", "tied"])
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), most=st.floats(0.01, 1.95))
def test_any_order_of_delivery_commits_the_same_tracks(hall, seed, most):
    sent, rng = messages(hall.frames()), np.random.default_rng(seed)
    orderly, shuffled = Server(hall.site).deliver(sent), Server(hall.site).deliver(sent, lambda _: rng.uniform(0, most))
    while not shuffled.view.rebase(50):
        pass
    assert shuffled.view.engine.tracks(4) == orderly.view.engine.tracks(4)
    for server in (orderly, shuffled):
        server.commit(math.inf)
    assert len(shuffled.committed) == len(sent)
    assert shuffled.committed == orderly.committed


def test_frames_are_committed_as_soon_as_every_camera_has_passed_them():
    assert len(Server(plain_site()).deliver(WALK).committed) == len(WALK) - 2


def test_a_dead_node_holds_up_commits_by_the_limit_and_the_live_view_not_at_all():
    server = Server(plain_site(3)).deliver(WALK)
    assert server.buffer.committed_s == pytest.approx(server.now - 2, abs=0.05)
    assert server.live().position_m[0] == pytest.approx([2 + server.now, 5], abs=0.08)
    assert server.node(2)["state"] == "waiting"


def test_correct_stamps_delivered_late_are_used_without_holding_up_the_live_view():
    sent = messages(watch(lambda time, camera: [[2 + time, 5], [9, 9]][: 1 + camera], seconds=8))
    server = Server(plain_site()).deliver(
        [m for m in sent if m.camera == "c0" or m.time_s < 6.3], lambda m: 1.6 * (m.camera == "c1")
    )
    assert server.live().position_m[0] == pytest.approx([2 + server.now, 5], abs=0.08)
    assert server.view.rebase(10_000)
    assert server.live().position_m == pytest.approx(np.array([[2 + server.now, 5], [9, 9]]), abs=0.2)
    assert (server.node(1)["refused"], server.node(1)["delay"]) == ({}, pytest.approx(1.6))


@pytest.mark.parametrize("fps", [5, 15, 30])
def test_a_nodes_rate_comes_of_its_stamps_and_its_delay_of_their_arrival_until_it_falls_silent(fps):
    hall, rng = Hall(2, 1, 1, seconds=8, fps=fps), np.random.default_rng(0)
    server = Server(hall.site).deliver(messages(hall.frames()), lambda _: rng.uniform(0.29, 0.31))
    node = server.node(0)
    assert (node["state"], node["rate"], node["delay"]) == ("live", pytest.approx(fps), pytest.approx(0.3, abs=0.005))
    server.now += 2.1
    node = server.node(0)
    assert (node["state"], node["rate"], node["delay"]) == ("silent", 0, None)


def test_frames_later_than_the_limit_are_counted_by_node_and_reason():
    server = Server(plain_site()).deliver(WALK, lambda message: 2.1 * (message.camera == "c1"))
    assert [server.node(number)["refused"] for number in (0, 1)] == [{}, {"late": len(WALK) // 2}]
    assert "later than the limit" in server.node(1)["warnings"][0]


@pytest.mark.parametrize(
    ("stamp", "reasons"),
    [
        (lambda time: time + YEAR_S, {"future"}),
        (lambda time: time + 9, {"future"}),
        (lambda time: 1e300, {"future"}),
        (lambda time: time - YEAR_S, {"late"}),
        (lambda time: 4.01 - time, {"late", "backwards"}),
        (lambda time: 2.0, {"late", "backwards", "duplicate"}),
    ],
)
@pytest.mark.parametrize("until", [2.1, 9], ids=["briefly", "for good"])
def test_the_buffer_keeps_releasing_whatever_a_node_stamps(stamp, reasons, until):
    server = Server(plain_site())
    for message in WALK:
        wrong = message.camera == "c1" and 2 < message.time_s < until
        server.take(message.time_s, message._replace(time_s=stamp(message.time_s)) if wrong else message)
        assert message.time_s < 2.1 or server.buffer.committed_s > message.time_s - 2.1
    assert {"late", "future", "backwards", "duplicate"} >= reasons >= set(server.node(1)["refused"])
    assert server.node(1)["refused"] or until < 3
    assert server.live().position_m == pytest.approx(np.array([[2 + server.now, 5]]), abs=0.08)


def test_missing_sequence_numbers_are_counted_and_a_restart_is_none():
    server = Server(plain_site())
    server.take(0, wire.StatusMessage("c0", wire.NodeStatus(boot="a", kinds=["robot"])))
    server.deliver([m for m in WALK if m.time_s < 4 and not (m.camera == "c0" and 10 <= m.sequence < 13)])
    server.take(4, wire.StatusMessage("c0", wire.NodeStatus(boot="b", kinds=["robot"])))
    server.deliver([m._replace(sequence=m.sequence - 60 * (m.camera == "c0")) for m in WALK if m.time_s >= 4])
    assert server.node(0)["lost"] == 3
    assert len(server.committed) == len(WALK) - 5


@pytest.mark.parametrize(
    "fault",
    [
        ("l_xx", 0),
        ("l_yy", 0),
        ("l_yy", -1),
        ("l_yx", np.nan),
        ("l_xx", np.inf),
        ("x", np.nan),
        ("y", 1e30),
        ("kind", 1),
    ],
    ids=str,
)
def test_an_impossible_observation_is_counted_and_the_rest_of_its_frame_is_used(fault):
    def spoiled(message):
        objects = np.concatenate([message.objects] * 2)
        objects[fault[0]][0] = fault[1]
        return message._replace(objects=objects)

    clean, server = Server(plain_site()).deliver(WALK), Server(plain_site()).deliver([spoiled(m) for m in WALK])
    assert server.live() == clean.live()
    assert server.node(0)["refused"] == {"observation": len(WALK) // 2}


def test_unreadable_messages_are_counted_for_their_sender():
    server = Server(plain_site()).deliver(WALK[:60])
    oversized = wire.encode(WALK[1]._replace(objects=np.zeros(30_000, OBJECT)))
    for data in (wire.encode(WALK[1])[:-3], oversized, msgpack.packb([7, 0, "c1"])):
        server.take(2, data, route=b"c1")
    server.take(2, b"\xff", route=b"stranger")
    server.deliver(WALK[60:])
    assert server.node(1)["refused"] == {"malformed": 1, "oversized": 1, "version": 1}
    assert server.ingest.refused == {"malformed": 1}
    assert len(server.live()) == 1


def test_a_node_with_another_site_file_is_told():
    server = Server(plain_site())
    assert "not in the server's site file" in server.take(0, wire.Ping("c7", 0, None)).error
    server.take(0, wire.StatusMessage("c0", wire.NodeStatus(boot="a", kinds=["cart", "robot"])))
    assert "other objects" in server.take(0, wire.Ping("c0", 0, None)).error
    server.take(0, WALK[0])
    assert server.node(0)["refused"] == {"kinds": 1}


def test_the_server_says_when_a_node_runs_another_model(caplog):
    server = Server(plain_site(), model="ours")
    for camera, model in (("c0", "ours"), ("c1", "theirs")):
        server.take(0, wire.StatusMessage(camera, wire.NodeStatus(boot="a", kinds=["robot"], model=model)))
    assert server.node(0)["warnings"] == []
    assert "runs model theirs, the server ours" in server.node(1)["warnings"][0]
    assert len(caplog.messages) == 1


@pytest.mark.parametrize("cameras", [1, 2])
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_the_server_and_the_python_api_agree_on_frames_that_come_in_parts_or_twice(cameras, seed):
    rng, site, parts = np.random.default_rng(seed), plain_site(cameras), []
    for frame in watch(lambda time, _: [[2 + time, 5], [9, 9]], cameras, seconds=2):
        means, covariances = unpack_objects(pack_objects(*frame[2:]))
        choices = [[[0, 1], [0, 1]], [[0], [1]], [[1], [0, 1]], [[0, 1], []]]
        parts += [(*frame[:2], means[rows], covariances[rows]) for rows in choices[rng.integers(len(choices))]]
    server, tracker = Server(site).deliver(messages(parts)), Tracker(site)
    for part in parts:
        tracker.add(*part)
    assert server.view.rebase(10_000)
    server.commit(math.inf)
    assert server.view.engine.tracks(2) == server.buffer.engine.tracks(2)
    expected = sorted(track.position.tolist() for track in tracker.tracks(2))
    assert len(expected) == 2
    np.testing.assert_allclose(sorted(server.buffer.engine.tracks(2).position_m.tolist()), expected, atol=1e-9)
    assert server.node(0)["refused"] == tracker.refused["c0"]
    assert list(tracker.refused["c0"]) == ["duplicate"]


def test_parts_cannot_grow_a_frame_past_the_limit():
    server = Server(plain_site())
    for part in range(3):
        means = np.column_stack([np.arange(8000) * 9.0, np.full(8000, part * 9.0)])
        objects = pack_objects(means, np.tile(np.eye(2) / 100, (8000, 1, 1)))
        server.take(0, wire.ObservationsMessage("c0", part, 0.0, objects))
    assert server.node(0)["refused"] == {"oversized": 1}


def test_a_camera_cannot_fill_the_buffer():
    server = Server(plain_site())
    for number in range(5000):
        server.take(1, wire.ObservationsMessage("c0", number, number / 5000, np.zeros(0, OBJECT)))
    assert server.node(0)["refused"] == {"rate": 5000 - MAX_HELD}


def test_a_warning_whose_figure_changes_is_logged_once(caplog):
    hall, texts = Hall(6, seconds=12, seed=31), set()
    server = Server(hall.site)
    shifted = [f._replace(means_m=f.means_m + 0.5 * (f.camera == "c0001" and f.time_s > 5)) for f in hall.frames()]
    for message in messages(shifted):
        server.take(message.time_s, message)
        if message.sequence % 5 == 0:
            texts.update(server.node(1)["warnings"])
    assert len(texts) > 1
    assert len(caplog.messages) == 1
    assert "has moved" in caplog.messages[0]


def test_a_node_is_warned_of_its_ghost_for_as_long_as_it_reports_it():
    frames = watch(lambda time, camera: [[2, 2], [5, 5]][: 1 + (camera == 0 and time < 5)], 4, seconds=16, fps=5)
    sent = messages([frame._replace(camera=f"c000{frame.camera[1]}") for frame in frames])
    server = Server(Hall(seconds=1).site).deliver(sent[:100])
    assert len(server.live()) == 1
    assert [text[:34] for n in range(4) for text in server.node(n)["warnings"]] == [
        "it reports something at (5.0, 5.0)"
    ]
    assert server.deliver(sent[100:]).node(0)["warnings"] == []

import random

import pytest

from firmware_bridge import Reply, Trigger
from firmware_bridge.micropython import panel
from firmware_bridge.protocol import MAX_LINE_BYTES, LineReader, encode
from firmware_bridge.triggers import COMMANDS_PER_TOKEN, MAX_PER_SECOND, Dispatcher


class Host:
    def __init__(self, reply=lambda: Reply(), tick=1.0):
        self.acted, self.now, self.reply, self.tick = [], 0.0, reply, tick
        self.dispatcher = Dispatcher(self.handle, lambda: self.now)
        self.token = self.dispatcher.token

    def handle(self, trigger):
        self.acted.append(trigger)
        return self.reply()

    def say(self, text):
        self.now += self.tick
        return self.dispatcher.answer(text.replace("@", self.token))


def test_the_checksum_is_the_standard_crc32():
    assert encode("123456789") == b"$123456789*CBF43926\n" == panel.encode("123456789")


def test_lines_survive_banners_carriage_returns_and_any_cutting():
    stream = b"boot\r\n\xff\x00" + encode("ALIVE 1").replace(b"\n", b"\r\n") + encode("START a 1 Zoë*$")
    reader = LineReader()
    assert [text for byte in stream for text in reader.feed(bytes([byte]))] == ["ALIVE 1", "START a 1 Zoë*$"]


def test_no_flipped_bit_changes_a_command():
    line = encode("START 0123abcd 7 4711")
    for bit in range(len(line) * 8):
        damaged = bytearray(line)
        damaged[bit // 8] ^= 1 << bit % 8
        assert LineReader().feed(bytes(damaged) + b"\n") in ([], ["START 0123abcd 7 4711"])


def test_a_line_over_the_limit_is_dropped_whole_and_the_next_is_read():
    longest = "x" * (MAX_LINE_BYTES - len(encode("")))
    reader = LineReader()
    assert reader.feed(encode(longest) + encode(longest + "x")) == [longest]
    assert reader.feed(b"y" * 1_000_000) == []
    assert reader.feed(encode("tail") + encode("next")) == ["next"]


def test_each_command_reaches_the_handler_and_is_answered():
    host = Host()
    lines = ["SCREEN @ 1", "SCREEN @ 2 a b.jpg", "START @ 3 AB 12/ü", "END @ 4"]
    assert [host.say(line) for line in lines] == ["OK 1", "OK 2", "OK 3", "OK 4"]
    assert host.acted == [
        Trigger("screen", f"{host.token}-1"),
        Trigger("screen", f"{host.token}-2", file="a b.jpg"),
        Trigger("start", f"{host.token}-3", patient="AB 12/ü"),
        Trigger("end", f"{host.token}-4"),
    ]
    assert "AB 12" not in repr(host.acted)


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("START @ 1", "NO 1 invalid"),
        ("START @ 1   ", "NO 1 invalid"),
        ("START @ 1 " + "9" * 65, "NO 1 invalid"),
        ("START @ 1 a\x1bb", "NO 1 invalid"),
        ("START @ 1 \udcff", "NO 1 invalid"),
        ("END @ 1 now", "NO 1 invalid"),
        ("REBOOT @ 1", "NO 1 unsupported"),
        ("STATE good @", None),  # our own line, echoed by a board at its prompt
        ("OK 1", None),
    ],
)
def test_a_wrong_command_does_nothing(line, answer):
    host = Host()
    assert (host.say(line), host.acted) == (answer, [])


def test_a_repeat_gets_the_first_answer_and_does_not_act():
    host = Host(lambda: Reply(False, "no visit\nis open"))
    assert [host.say("END @ 1"), host.say("END @ 1")] == ["NO 1 no_visit_is_open"] * 2
    assert len(host.acted) == 1


def test_a_reused_id_never_passes_for_another_patient():
    host = Host()
    assert [host.say("START @ 1 anna"), host.say("START @ 1 ben")] == ["OK 1", "NO 1 id_reused"]


def test_a_repeat_does_not_act_after_the_host_restarts():
    before, after = Host(), Host()
    before.say("END @ 1")
    assert (after.say(f"END {before.token} 1"), after.acted) == ("NO 1 stale", [])


def test_a_repeat_does_not_act_however_long_ago_the_first_was():
    host = Host()
    host.say("END @ first")
    for number in range(3 * COMMANDS_PER_TOKEN):
        line = f"SCREEN {host.dispatcher.token} {number}"
        assert host.say(line) == host.say(line) == f"OK {number}"
    assert host.say("END @ first") == "NO first stale"
    assert len(host.acted) == 1 + 3 * COMMANDS_PER_TOKEN


def test_a_flood_is_refused_until_it_ebbs():
    host = Host(tick=0.001)
    assert [host.say(f"SCREEN @ {number}") for number in range(100)][-1] == "NO 99 too_fast"
    assert len(host.acted) == MAX_PER_SECOND
    host.now += 1
    assert [host.say("SCREEN @ 99"), host.say("SCREEN @ new")] == ["NO 99 too_fast", "OK new"]


def test_a_failing_handler_is_contained_and_its_message_not_logged(caplog):
    host = Host(lambda: int("patient 4711"))
    assert [host.say("START @ 1 4711"), host.say("START @ 1 4711")] == ["NO 1 failed"] * 2
    assert len(host.acted) == 1
    assert "ValueError" in caplog.text and "4711" not in caplog.text


def test_fuzzed_lines_break_neither_end_and_never_act_twice():
    rng, host, reader, board = random.Random(5), Host(), LineReader(), panel.Panel()
    words = ["SCREEN", "START", "END", "STATE", "OK", "NO", "good", "1", "2", "", "*", "$", "é", "\r", "\0", "x" * 300]
    for _ in range(10_000):
        text = " ".join([rng.choice(words), host.dispatcher.token, *rng.choices(words, k=rng.randrange(4))])
        line = bytearray(encode(text))
        for _ in range(rng.choice([0, 0, 1, 5])):
            place = rng.randrange(len(line) + 1)
            line[place : place + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        board.step(1, bytes(line), False)
        assert set(board.lamps) <= {"red", "yellow", "green"}
        for answer in filter(None, map(host.say, reader.feed(bytes(line)))):
            assert LineReader().feed(encode(answer)) == [answer]
    assert 0 < len(host.acted) == len({each.id for each in host.acted})

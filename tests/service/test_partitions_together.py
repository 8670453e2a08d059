"""A topic's partitions, decoded as one run for the tasks that share them."""

from monitor.config import Config
from monitor.decode import Decoder, Intake
from monitor.decode.parsing import SharedParser
from monitor.events import Partition, Records
from monitor.service.watermark import WatermarkTracker
from monitor.units import DAY, HOUR
from tests.driver import START

NOW = START + DAY
SOUND = b'{"label": 1}'
AHEAD = Records(Partition("labels", 2), [7, 9], [START + HOUR] * 2, [SOUND, b"junk"], [b"a", b"b"])
BEHIND = Records(Partition("labels", 0), range(7, 10), [START] * 3, [None, SOUND, SOUND], [b"c", b"d", b"e"])


def decoder_and_parser(intake):
    decoder = Decoder(Config.model_validate({"labels": {"fields": {"id": "key:"}}}), intake)
    parser = SharedParser([decoder.wanted])
    parser.offer([AHEAD, BEHIND])
    return decoder, parser


def test_each_record_keeps_its_own_key_time_and_place():
    intake = Intake()
    intake.keep_lost()
    decoder, parser = decoder_and_parser(intake)
    [parts] = parser.grouped([AHEAD, BEHIND])
    [labels] = decoder.decode_records(*parts, now=NOW, shared=parser)
    assert dict(zip(labels.ids, labels.time, strict=True)) == {"a": START + HOUR, "d": START, "e": START}
    assert "topic labels, partition 2, offset 9" in intake.explain()[0]
    assert [lost.time.tolist() for lost in intake.take_lost([], NOW)] == [[START + HOUR]]

    apart = [decoder.decode_records(part, now=NOW)[0] for part in (BEHIND, AHEAD)]
    assert labels.place.tolist() == [place for each in apart for place in each.place]


def test_each_partition_moves_the_watermark_by_its_own_events():
    decoder, parser = decoder_and_parser(Intake())
    tracker = WatermarkTracker()
    tracker.read([AHEAD, BEHIND], NOW, decoder.decode_records(AHEAD, BEHIND, now=NOW, shared=parser))
    assert [tracker.least([part.partition]) for part in (AHEAD, BEHIND)] == [START + HOUR, START]


def test_a_task_that_is_past_one_partition_still_shares_the_other():
    _, parser = decoder_and_parser(Intake())
    [parts] = parser.grouped([BEHIND])
    assert len(parser.parsed(parts).batch) == 2

"""`monitor send`, for ids that are scored again, on the real broker."""

from monitor.cli import main
from monitor.units import DAY, HOUR, wall_clock


def test_a_label_is_sent_again_only_for_a_new_prediction(broker, topics, monitor, tmp_path, capsys, caplog):
    caplog.set_level("NOTSET", "monitor.decode")  # `send` raises it, and this puts it back
    tonight = wall_clock() - HOUR
    scored = [("a", tonight - DAY), ("b", tonight - DAY), ("a", tonight)]
    broker.send(topics[0], [{"id": name, "timestamp": time, "prediction": 1} for name, time in scored])
    broker.send(topics[1], [{"id": name, "timestamp": tonight - 12 * HOUR, "label": 1} for name in "ab"])
    (file := tmp_path / "labels.csv").write_text("id,label\na,1\nb,1\n")
    monitor.command()  # writes the config
    for sent, held in ((1, 1), (0, 2)):
        assert main(["send", "--config", str(monitor.config_file), str(file)]) == 0
        assert capsys.readouterr().out == f"Sent {sent} labels to {topics[1]}; {held} were there already.\n"

from config.generate import generated_files


def test_generated_files_are_current():
    stale = [str(path) for path, content in generated_files().items() if path.read_text() != content]
    assert not stale, "run `make generated`"

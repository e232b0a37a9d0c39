import shutil

import pytest

from dtmn_cli.corpus.reader import read_data_dir
from dtmn_cli.corpus.sequences import labelled_runs, sequences_of
from tests.support import SHARED, dtmn, needs_shared, refusal, write_noise


@pytest.fixture
def folder(tmp_path):
    write_noise(tmp_path / "r.wav", seconds=100, rate=4000)
    times = {"a-1": "1 2", "a-10": "10 11", "a-2": "2 3", "a-3": "3 4", "a-90": "90 -1"}
    tables = {
        "wav.scp": f"r {tmp_path}/r.wav\n",
        "segments": "".join(f"{key} r {span}\n" for key, span in times.items()),
        "utt2spk": "".join(f"{key} a\n" for key in times),
        "spk2utt": f"a {' '.join(times)}\n",
        "utt2label": "a-1 x\na-10 y\na-2 x\na-90 y\n",
    }
    (tmp_path / "d").mkdir()
    for name, text in tables.items():
        (tmp_path / "d" / name).write_text(text)
    return tmp_path / "d"


def test_sequences_follow_time_and_not_byte_order(folder):
    data = read_data_dir(folder)
    assert [step.utterance for step in sequences_of(data)[0].steps] == [
        "a-1",
        "a-2",
        "a-3",
        "a-10",
        "a-90",
    ]
    assert labelled_runs(data, max_gap=30) == [["a-1", "a-2"]]
    assert labelled_runs(data, max_gap=100) == [["a-1", "a-2"], ["a-10", "a-90"]]


def test_every_fault_is_listed_with_file_and_line(folder):
    assert "No faults" in dtmn("validate-data", folder)
    (folder / "segments").write_text("a-1 r 2 1\na-10 r 10 200\na-2 r two 3\na-3 lost 3 4\n")
    (folder / "utt2label").write_text("a-1 x\na-1 y\nb-1 x\n")
    message = refusal("validate-data", folder)
    for place in (
        "segments:1",
        "segments:2",
        "segments:3",
        "utt2spk:4",
        "utt2spk:5",
        "utt2label:2",
        "utt2label:3",
    ):
        assert f"{place}: " in message


def test_fix_repairs_after_a_backup(folder):
    clean = read_data_dir(folder)
    messy = (
        "".join(reversed((folder / "utt2spk").read_text().splitlines(keepends=True)))
        + "a-1 a\r\na-7 a\n"
    )
    (folder / "utt2spk").write_text(messy)
    (folder / "spk2utt").unlink()
    assert "--fix" in refusal("validate-data", folder)
    dtmn("validate-data", folder, "--fix")
    assert read_data_dir(folder) == clean
    assert next(folder.glob(".backup/*/utt2spk")).read_bytes() == messy.encode()


def test_directories_pass_both_ways_with_lhotse(folder, tmp_path):
    from lhotse.kaldi import export_to_kaldi, load_kaldi_data_dir

    (tmp_path / "t.csv").write_text(
        "path,speaker,label,start,end\nr.wav,A n,x,1,2.5\nr.wav,b,y,3,4\n"
    )
    dtmn("prepare", "table", "--table", tmp_path / "t.csv", "--data-dir", tmp_path / "ours")
    export_to_kaldi(*load_kaldi_data_dir(tmp_path / "ours" / "all", 4000)[:2], tmp_path / "theirs")
    back = read_data_dir(tmp_path / "theirs")
    spans = [(u.speaker, u.start, u.end) for u in back.utterances.values()]
    assert spans == [("A_n", 1, 2.5), ("b", 3, 4)]
    assert "No faults" in dtmn("validate-data", tmp_path / "theirs")


@needs_shared
def test_real_kaldi_directories(tmp_path):
    assert "--allow-pipes" in refusal(
        "validate-data", SHARED / "formats/kaldi-dirs/mini_librispeech"
    )
    shutil.copytree(SHARED / "formats/kaldi-dirs/mini_librispeech2", tmp_path / "with feats")
    assert "3 utterances of 3 speakers" in dtmn("validate-data", tmp_path / "with feats")

import logging
import subprocess
import sys

from rlhf_lab import LabError
from rlhf_lab.core.terminal import printable, say
from rlhf_lab.tracking.console import messages

RAW, SHOWN = "a\x1b[2J\x07\r\x9b\u202e\ud83db", r"a\x1b[2J\x07\r\x9b\u202e\ud83db"


def test_ordinary_text_in_any_script_is_left_alone():
    text = "José\tسلم\u200c 👩\u200d🔬 C:\\new\nline"
    assert printable(text) == text


def test_output_errors_and_logs_write_control_characters_out(capsys, tmp_path):
    say(RAW)
    with messages(tmp_path / "log"):
        logging.getLogger("rlhf_lab.data").warning("100%% %s", RAW)
    assert capsys.readouterr().out == f"{SHOWN}\nWarning: 100% {SHOWN}\n"
    assert SHOWN in (tmp_path / "log").read_text() and str(LabError(RAW)) == SHOWN


def test_a_program_gets_each_warning_once_whether_or_not_it_sets_logging_up():
    warn = f"logging.getLogger('rlhf_lab.data').warning({RAW!a})"
    program = f"import logging, rlhf_lab; {warn}; logging.basicConfig(format='%(message)s'); {warn}"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr == f"{SHOWN}\n" * 2

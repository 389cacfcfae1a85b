import os
import signal
from contextlib import closing

import pytest

from app.background.process import Child, ChildDiedError
from app.data.samples import find_sample
from app.errors import Refusal


def test_a_child_answers_calls_whatever_they_print_or_refuse(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    with closing(Child()) as child:
        assert child.call(os.getpid) == child.pid
        assert child.call(print, "noise", flush=True) is None
        with pytest.raises(Refusal, match="no sample `x`"):
            child.call(find_sample, "x")
        assert child.call(os.getenv, "OPENBLAS_NUM_THREADS") == "1"


@pytest.mark.parametrize(
    ("call", "reason"), [((int, "x"), "exit code 1"), ((signal.raise_signal, signal.SIGTERM), "signal 15")]
)
def test_a_child_s_death_is_reported_with_its_reason(call, reason):
    with closing(Child()) as child, pytest.raises(ChildDiedError, match=reason):
        child.call(*call)


def test_a_child_that_yields_has_a_lower_priority_in_our_session_and_hears_no_ctrl_c():
    with closing(Child(yields=True)) as child:
        ours = os.getpriority(os.PRIO_PROCESS, 0)
        assert child.call(os.getpriority, os.PRIO_PROCESS, 0) == min(19, ours + 5)
        assert (child.call(os.getsid, 0), child.call(os.getpgid, 0)) == (os.getsid(0), child.pid)

import re
import signal
import socket
import subprocess
import sys
from threading import Event

from ipca_stream import Settings
from ipca_stream.api.demo import FACTORS, Demo
from tests.brokers import until
from tests.monitor.support import COMMAND, get, live


def test_the_demo_finds_the_factors_removes_the_correlation_and_ends_on_ctrl_c():
    with subprocess.Popen(
        [*COMMAND, "demo", "--port=0", "--seconds=150"], stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            url = next(x for line in demo.stdout if (x := re.search(r"http://\S+", line)))[0]
            settled = r"^ *\d+ +[\d,]+ +(\d) +\1 +0\.\d\d +0\.[2-4]\d +0\.0\d$"
            assert any(re.match(settled, line) for line in demo.stdout)
            assert get(f"{url}/readyz")[0] == 200
        finally:
            demo.send_signal(signal.SIGINT)
        summary = demo.stdout.read()
    assert demo.returncode == 0
    assert " 0 rejected)" in summary
    assert "k ended at" in summary


def test_the_demos_market_changes_the_alarm_fires_and_k_moves():
    with Demo(Settings(port=0), 0, Event(), head_start=60) as demo:
        until(lambda: live(demo.monitor.url).get("bars", 0) >= 3000)
        data = live(demo.monitor.url)
    refits = data["refits"]
    change = refits["alarm"].index(1)
    assert 1500 < refits["bar"][change] <= 1600
    assert (refits["k"][change - 1], refits["k"][-1]) == FACTORS


def test_the_process_that_shares_the_first_compile_runs_to_its_end():
    subprocess.run([sys.executable, "-m", "ipca_stream.api.precompile"], check=True)


def test_the_demo_takes_another_port_when_the_default_is_busy(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        monkeypatch.setattr(Settings, "port", port)
        with Demo(Settings(port=port), 0, Event()) as demo:
            assert not demo.monitor.url.endswith(f":{port}")
            assert get(demo.monitor.url)[0] == 200

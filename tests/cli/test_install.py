import json
import os
import site
import subprocess
import sys

import pytest

NO_NETWORK = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        open("network-was-used", "w").close()
        raise OSError("the network is off")
sys.addaudithook(refuse)
"""
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.tools
@pytest.mark.shared
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_runs_without_a_network(tmp_path, pytestconfig, shared, source):
    package = f"git+{pytestconfig.rootpath.as_uri()}"
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "-w", tmp_path, pytestconfig.rootpath], check=True)
        (package,) = tmp_path.glob("*.whl")
    home = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    subprocess.run([*PIP, "--python", home / "bin/python", "install", "--no-deps", package], check=True)
    # A folder named in a .pth file lends its packages but not its own .pth files, so not the checkout.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    (tmp_path / "sitecustomize.py").write_text(NO_NETWORK)

    def run(program, *arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        return subprocess.check_output(
            [home / "bin" / program, *arguments], cwd=tmp_path, env=environment, text=True
        )

    assert run("python", "-c", "import vaeprobe; print(vaeprobe.__file__)").startswith(str(packages))
    demo = json.loads(run("probe", "demo", "--json", "-"))
    assert [each["verdict"] for each in demo["runs"]] == ["collapsed", "local", "global"]
    checkpoint, quick = shared / "checkpoints/bosc/collapsed/model.pt", ["--limit", "20", "--per-class", "5"]
    assert "Verdict collapsed" in run("probe", "report", checkpoint, *quick, "--html", "report.html")
    assert not (tmp_path / "network-was-used").exists()

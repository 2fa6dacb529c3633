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


SCRIPT = """
import vaeprobe
from vaeprobe.probe.budget import PROBE

report = vaeprobe.report("model.pt", data="data/yelp", limit=500, per_class=[5, "all"], set={"pooling": "max"})
reveal_type(report)
reveal_type(vaeprobe.load("model.pt").encode(["a text"]))
reveal_type(PROBE.details_of(report.runs[0]).baseline_loss)
reveal_type(vaeprobe.run_gate(report, {"likelihood.rate": {"min": 2}}).passed)
vaeprobe.explore.interpolate("model.pt", steps=5, text=["one", "two"]).save("paths.html")
vaeprobe.reprot("model.pt")
vaeprobe.report("model.pt", limt=5)
vaeprobe.ssl("model.pt", use="mean")
"""

pytestmark = pytest.mark.tools


def installed_in(folder, package):
    """A function that runs a program of a new environment, without a network."""
    home = folder / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    subprocess.run([*PIP, "--python", home / "bin/python", "install", "--no-deps", package], check=True)
    # A folder named in a .pth file lends its packages but not its own .pth files, so not the checkout.
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    (folder / "sitecustomize.py").write_text(NO_NETWORK)

    def run(program, *arguments, code=0):
        environment = os.environ | {"PYTHONPATH": str(folder)}
        ended = subprocess.run(
            [home / "bin" / program, *arguments], cwd=folder, env=environment, text=True, capture_output=True
        )
        assert ended.returncode == code and not (folder / "network-was-used").exists(), ended.stderr
        return ended.stdout

    assert run("python", "-c", "import vaeprobe; print(vaeprobe.__file__)").startswith(str(packages))
    return run


def test_an_install_from_git_runs_the_demo_without_a_network(tmp_path, pytestconfig):
    run = installed_in(tmp_path, f"git+{pytestconfig.rootpath.as_uri()}")
    demo = json.loads(run("probe", "demo", "--json", "-"))
    assert [each["verdict"] for each in demo["runs"]] == ["collapsed", "local", "global"]


def test_the_wheel_holds_its_templates_and_its_types(tmp_path, pytestconfig):
    subprocess.run([*PIP, "wheel", "--no-deps", "-w", tmp_path, pytestconfig.rootpath], check=True)
    run = installed_in(tmp_path, *tmp_path.glob("*.whl"))
    run("probe", "show", pytestconfig.rootpath / "tests/outputs/format_1.json", "--html", "report.html")
    run("probe", "init", "--github")

    (tmp_path / "user.py").write_text(SCRIPT)
    said = run("python", "-m", "mypy", "--strict", "user.py", code=1).splitlines()
    revealed = [line.rpartition(" ")[2].strip('"').rpartition(".")[2] for line in said if "Revealed" in line]
    assert revealed == ["Report", "Distribution", "float", "bool"]  # the last of Posterior | Distribution
    errors = [line for line in said if ": error: " in line]
    assert len(errors) == 3, errors
    assert all(word in line for word, line in zip(("reprot", "limt", "mean"), errors, strict=True))

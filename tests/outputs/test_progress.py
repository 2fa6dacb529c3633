from vaeprobe.reporting import bars


def test_a_slow_first_step_gives_early_progress_and_no_false_estimate(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(bars.time, "monotonic", lambda: now[0])
    with bars.ProgressBars().stage("Scoring", 100) as advance:
        for seconds in [20, *[1] * 20]:
            now[0] += seconds
            advance(1)
    assert capsys.readouterr().err.splitlines() == ["Scoring: 1%", "Scoring: 17%, about 83 s left"]

"""The example alerts, as promtool judges them."""

import re

import yaml

from beds.agent import machine_config, write_manifests
from beds.parts import need
from beds.process import CHECKOUT, run
from beds.reports import Metrics

ALERTS = CHECKOUT / "examples/prometheus/alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
HOST = 'job="nodes",instance="a"'

# Series with a value for each step; the step in minutes; a minute at which the alert is silent, and one at
# which it alone fires.
CASES = {
    "McagentDegraded": ({f'mcd_state{{{HOST},state="Degraded",reason="one"}}': "1x9 stale",
                         f'mcd_state{{{HOST},state="Degraded",reason="two"}}': "_x10 1x20",
                         'mcd_state{instance="b",state="Working"}': "1x30"}, 1, 14, 16),
    "McagentUpdateRolledBack": ({f"mcagent_rollbacks_total{{{HOST}}}": "3x9 stale _x4 4x9"}, 1, 9, 16),
    "McagentLongOutage": ({f"mcagent_current_outage_seconds{{{HOST}}}": "0+60x40"}, 1, 30, 31),
    "McagentDown": ({f"up{{{HOST}}}": "1x4 0x60", f"mcagent_updates_total{{{HOST}}}": "0x4 stale",
                     'up{job="other",instance="a"}': "0x65"}, 1, 34, 36),
    "McagentUpdateStuck": ({f'mcagent_phase{{{HOST},phase="verify"}}': "1x30",
                            f'mcagent_phase{{{HOST},phase="prepare"}}': "0x30"}, 5, 115, 125),
    "McagentUpdateWaiting": ({f'mcagent_phase{{{HOST},phase="wait"}}': "1x40"}, 360, 7 * 1440, 9 * 1440),
}


def test_each_alert_fires_when_it_should_and_not_before(tmp_path):
    need("promtool")
    run("promtool", "check", "rules", ALERTS)
    assert CASES.keys() == RULES.keys()

    firing = 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
    for name, (series, step, silent, fires) in CASES.items():
        sample = {"labels": f'{{alertname="{name}",instance="a"}}', "value": 1}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump({
            "rule_files": [str(ALERTS)], "evaluation_interval": f"{step}m",
            "tests": [{"interval": f"{step}m",
                       "input_series": [{"series": key, "values": values} for key, values in series.items()],
                       "promql_expr_test": [
                           {"expr": firing, "eval_time": f"{silent}m", "exp_samples": []},
                           {"expr": firing, "eval_time": f"{fires}m", "exp_samples": [sample]}]}]}))
    run("promtool", "test", "rules", *tmp_path.iterdir())


def test_the_agent_serves_each_metric_and_phase_that_they_use(agent, tree, manifests):
    metrics = Metrics(tree / "etc")
    write_manifests(manifests / "a.yaml", machine_config("a"))
    with agent.service("--from", manifests):
        samples = metrics.wait_for("mcd_state")

    expressions = " ".join(rule["expr"] for rule in RULES.values())
    assert set(re.findall(r"\bmc\w+", expressions)) <= {name.partition("{")[0] for name in samples}
    for phase in "|".join(re.findall(r'phase=~?"(.*?)"', expressions)).split("|"):
        assert f'mcagent_phase{{phase="{phase}"}}' in samples

"""The rotation of the API server's CA under a real systemd, with a stand-in for the kubelet."""

import pytest
import yaml

from beds.certificates import Authority
from beds.controller_config import ControllerConfig, encode
from beds.guest_node import FIRST_CONFIG
from beds.soak import SOAK

pytestmark = pytest.mark.skipif(not SOAK, reason="boots a guest of its own; set MCAGENT_SOAK=1")

# It notes the kubeconfig of each start, and fails to start while /run/refuse exists.
KUBELET = """
mkdir -p /var/lib/kubelet; cp /etc/mcagent/kubeconfig /var/lib/kubelet/
cat >/etc/systemd/system/kubelet.service <<END
[Unit]
StartLimitIntervalSec=0
[Service]
ExecStartPre=test ! -e /run/refuse
ExecStartPre=cp --backup=numbered /var/lib/kubelet/kubeconfig /run/seen
ExecStart=sleep infinity
END
systemctl daemon-reload; systemctl start kubelet
"""


def test_the_kubelet_runs_with_the_new_ca_even_if_its_first_restart_fails(bed, tmp_path):
    bed.wait_until_done(FIRST_CONFIG)
    bed.guest.run(KUBELET + "touch /run/refuse")
    bundle = bed.cluster.ca_file.read_text() + Authority(tmp_path / "next").pem
    with ControllerConfig(bed.cluster) as config:
        config.set_server_ca(bundle)
        config.change("true")
        bed.guest.run("systemctl reload mcagent")
        node = bed.controller.wait_for_state("Degraded", timeout=240)
        assert "kubelet.service" in node["reason"] and node["lastObservedServerCAAnnotation"] != "true"

        bed.guest.run("rm /run/refuse")
        bed.controller.wait_for(
            lambda node: node["lastObservedServerCAAnnotation"] == "true" and node.settled, timeout=240)
        version = config.change("true", kubeAPIServerServingCAData=encode("second"))
        bed.controller.wait_for(lambda node: node["lastSyncedControllerConfigResourceVersion"] == version)

    assert bed.guest.run("systemctl is-active kubelet; ls /run/seen* | wc -l").split() == ["active", "2"]
    seen = yaml.safe_load(bed.guest.run("cat /run/seen"))
    assert seen["clusters"][0]["cluster"]["certificate-authority-data"] == encode(bundle)

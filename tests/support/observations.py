"""What a cluster might show of itself, written in a few words."""

from unittest.mock import patch

from ansible_collections.capo.infra.plugins.module_utils._kubernetes import external
from ansible_collections.capo.infra.plugins.module_utils._model.etcd import Etcd, EtcdMember
from ansible_collections.capo.infra.plugins.module_utils._model.observation import NodeState, Observation


def with_ready_nodes():
    """For a definition whose kubeconfig leads nowhere: it shows a Ready node for every server."""

    def observe(kubeconfig, context, program, servers):
        return Observation({each: NodeState(each, True, "1.33.4", False) for each in servers}, has_nodes=True)

    return patch.object(external, "observe_external", observe)


def etcd_of(states, addresses=None):
    """One word for the member of each of c-cp-0, c-cp-1 and so on, then any alarms. Also returns the unproven."""
    members, words = [], states.split()
    for index, word in enumerate(each for each in words if each.islower()):
        name = "" if word == "unstarted" else "other" if "stranger" in word else f"c-cp-{index}"
        address = "10.9.9.9" if "stranger" in word else (addresses or {}).get(f"c-cp-{index}", f"10.6.0.10{index}")
        healthy = word in ("up", "leader", "unproven", "stranger")
        if word != "absent":
            members.append(EtcdMember(str(index), name, address, healthy, word == "learner", word == "leader"))
    unproven = {f"c-cp-{index}" for index, word in enumerate(words) if word == "unproven"}
    return Etcd(tuple(members), tuple(each for each in words if each.isupper())), unproven

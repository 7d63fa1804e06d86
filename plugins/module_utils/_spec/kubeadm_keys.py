# Copyright (c) the capo.infra contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The keys of kubeadm's documents, up to Kubernetes 1.37, and the type of each.

A mapping lists its keys, or has `*` for any. A list has one entry for all its items.
"""

from __future__ import annotations

from typing import Any

TEXT, NUMBER, FLAG, DURATION, ARGUMENTS, ANY = "text", "number", "flag", "duration", "arguments", "any"
TEXTS, TEXT_BY_KEY, GATES = [TEXT], {"*": TEXT}, {"*": FLAG}


def _all(kind: Any, keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split(), kind)


_IMAGE = _all(TEXT, "imageRepository imageTag")
_PROGRAM = {"extraArgs": ARGUMENTS, "extraEnvs": [ANY]}
_COMPONENT = _PROGRAM | {"extraVolumes": [_all(TEXT, "name hostPath mountPath pathType") | {"readOnly": FLAG}]}
_CLUSTER = {
    **_all(TEXT, "kubernetesVersion controlPlaneEndpoint certificatesDir imageRepository clusterName"),
    **_all(DURATION, "certificateValidityPeriod caCertificateValidityPeriod"),
    **_all(_COMPONENT, "controllerManager scheduler"),
    "apiServer": _COMPONENT | {"certSANs": TEXTS},
    "etcd": {"local": _IMAGE | _PROGRAM | _all(TEXTS, "serverCertSANs peerCertSANs") | {"dataDir": TEXT}},
    "networking": _all(TEXT, "podSubnet serviceSubnet dnsDomain"),
    "dns": _IMAGE | {"disabled": FLAG},
    "proxy": {"disabled": FLAG},
    "featureGates": GATES,
    "encryptionAlgorithm": TEXT,
}
_NODE = {
    "nodeRegistration": {
        **_all(TEXT, "criSocket imagePullPolicy"),
        "kubeletExtraArgs": ARGUMENTS,
        "ignorePreflightErrors": TEXTS,
        "imagePullSerial": FLAG,
    },
    "timeouts": _all(
        DURATION,
        """controlPlaneComponentHealthCheck kubeletHealthCheck kubernetesAPICall etcdAPICall tlsBootstrap discovery
        upgradeManifests""",
    ),
    "skipPhases": TEXTS,
    "patches": {"directory": TEXT},
}
_KUBELET = {
    **_all(
        TEXT,
        """address cgroupDriver cgroupRoot clusterDomain configMapAndSecretChangeDetectionStrategy containerLogMaxSize
        containerRuntimeEndpoint contentType cpuManagerPolicy hairpinMode healthzBindAddress
        imagePullCredentialsVerificationPolicy imageServiceEndpoint kubeReservedCgroup kubeletCgroups
        memoryManagerPolicy memoryReservationPolicy podCIDR podLogsDir providerID reservedSystemCPUs resolvConf
        showHiddenMetricsForVersion staticPodPath staticPodURL systemCgroups systemReservedCgroup tlsCertFile
        tlsMinVersion tlsPrivateKeyFile topologyManagerPolicy topologyManagerScope volumePluginDir""",
    ),
    **_all(
        NUMBER,
        """containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS evictionMaxPodGracePeriod healthzPort
        imageGCHighThresholdPercent imageGCLowThresholdPercent iptablesDropBit iptablesMasqueradeBit kubeAPIBurst
        kubeAPIQPS maxOpenFiles maxParallelImagePulls maxPods memoryThrottlingFactor nodeLeaseDurationSeconds
        nodeStatusMaxImages oomScoreAdj podPidsLimit podsPerCore port readOnlyPort registryBurst registryPullQPS""",
    ),
    **_all(
        FLAG,
        """cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler
        enableDebuggingHandlers enableProfilingHandler enableServer enableSystemLogHandler enableSystemLogQuery
        failCgroupV1 failSwapOn kernelMemcgNotification localStorageCapacityIsolation makeIPTablesUtilChains
        mergeDefaultEvictionSettings protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault
        serializeImagePulls serverTLSBootstrap singleProcessOOMKill""",
    ),
    **_all(
        DURATION,
        """containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod evictionPressureTransitionPeriod
        fileCheckFrequency httpCheckFrequency imageMaximumGCAge imageMinimumGCAge nodeStatusReportFrequency
        nodeStatusUpdateFrequency runtimeRequestTimeout shutdownGracePeriod shutdownGracePeriodCriticalPods
        streamingConnectionIdleTimeout syncFrequency volumeStatsAggPeriod""",
    ),
    **_all(
        TEXTS,
        "allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist tlsCipherSuites",
    ),
    **_all(
        TEXT_BY_KEY,
        """cpuManagerPolicyOptions defaultPodSysctls evictionHard evictionMinimumReclaim evictionSoft
        evictionSoftGracePeriod kubeReserved qosReserved systemReserved topologyManagerPolicyOptions""",
    ),
    **_all(ANY, "logging reservedMemory staticPodURLHeader tracing"),
    "authentication": {
        "x509": {"clientCAFile": TEXT},
        "webhook": {"enabled": FLAG, "cacheTTL": DURATION},
        "anonymous": {"enabled": FLAG},
    },
    "authorization": {"mode": TEXT, "webhook": _all(DURATION, "cacheAuthorizedTTL cacheUnauthorizedTTL")},
    "crashLoopBackOff": {"maxContainerRestartPeriod": DURATION},
    "featureGates": GATES,
    "memorySwap": {"swapBehavior": TEXT},
    "registerWithTaints": [_all(TEXT, "key value effect") | {"timeAdded": ANY}],
    "shutdownGracePeriodByPodPriority": [_all(NUMBER, "priority shutdownGracePeriodSeconds")],
    "tlsCurvePreferences": [NUMBER],
    "userNamespaces": {"idsPerPod": NUMBER},
}
_SYNC = _all(DURATION, "syncPeriod minSyncPeriod")
_RULES = _SYNC | {"masqueradeBit": NUMBER, "masqueradeAll": FLAG}
_KUBE_PROXY = {
    **_all(
        TEXT,
        """bindAddress clusterCIDR detectLocalMode healthzBindAddress hostnameOverride metricsBindAddress mode portRange
        showHiddenMetricsForVersion""",
    ),
    **_all(FLAG, "bindAddressHardFail enableProfiling windowsRunAsService"),
    **_all(ANY, "clientConnection logging winkernel"),
    "configSyncPeriod": DURATION,
    "conntrack": {
        **_all(NUMBER, "maxPerCore min"),
        **_all(DURATION, "tcpEstablishedTimeout tcpCloseWaitTimeout udpTimeout udpStreamTimeout"),
        "tcpBeLiberal": FLAG,
    },
    "detectLocal": _all(TEXT, "bridgeInterface interfaceNamePrefix"),
    "featureGates": GATES,
    "iptables": _RULES | {"localhostNodePorts": FLAG},
    "ipvs": {
        **_SYNC,
        **_all(DURATION, "tcpTimeout tcpFinTimeout udpTimeout"),
        **{"scheduler": TEXT, "excludeCIDRs": TEXTS, "strictARP": FLAG},
    },
    "nftables": _RULES,
    "nodePortAddresses": TEXTS,
    "oomScoreAdj": NUMBER,
}
KEYS = {
    "InitConfiguration": _NODE,
    "JoinConfiguration": _NODE | {"caCertPath": TEXT},
    "ClusterConfiguration": _CLUSTER,
    "KubeletConfiguration": _KUBELET,
    "KubeProxyConfiguration": _KUBE_PROXY,
}

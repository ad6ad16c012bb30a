//! The controls of the Pod Security Standards.

use super::pod::{Holder, Inspector, Wrong};
use crate::Value::{self, Bool, Int, Str};

/// One of the standards. `Restricted` includes `Baseline`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Baseline,
    Restricted,
}

/// One check of the standards.
pub(super) struct Control {
    /// Its name in reports.
    pub id: &'static str,
    /// Its name in the standards, and so in exclusions.
    pub name: &'static str,
    /// Its name in messages.
    pub reason: &'static str,
    pub level: Level,
    pub inspect: fn(&mut Inspector<'_, '_>),
}

/// The minor version of Kubernetes from which the standards ask less of a Pod that has its own user
/// namespace (`hostUsers: false`).
pub(crate) const USER_NAMESPACES_SINCE: u32 = 35;

impl Control {
    /// Whether the standard of this level waives the control for a Pod with its own user namespace.
    pub(super) fn spares_user_namespaces(&self, level: Level) -> bool {
        match self.id {
            "runAsNonRoot" | "runAsUser" => true,
            "procMount" => level == Level::Baseline,
            _ => false,
        }
    }
}

const fn baseline(
    id: &'static str,
    name: &'static str,
    reason: &'static str,
    inspect: fn(&mut Inspector<'_, '_>),
) -> Control {
    Control {
        id,
        name,
        reason,
        level: Level::Baseline,
        inspect,
    }
}

const fn restricted(
    id: &'static str,
    name: &'static str,
    reason: &'static str,
    inspect: fn(&mut Inspector<'_, '_>),
) -> Control {
    Control {
        level: Level::Restricted,
        ..baseline(id, name, reason, inspect)
    }
}

pub(super) const APP_ARMOR: &str = "appArmorProfile";
/// The id of the control on the hosts of probes. Kyverno has no name for it, so nothing can exclude
/// it, and its messages list no fields.
pub(super) const HOST_PROBES: &str = "hostProbesAndHostLifecycle";

/// Every control, in the order of Kyverno's messages.
pub(super) static CONTROLS: [Control; 18] = [
    restricted(
        "allowPrivilegeEscalation",
        "Privilege Escalation",
        "allowPrivilegeEscalation != false",
        escalation,
    ),
    baseline(
        APP_ARMOR,
        "AppArmor",
        "forbidden AppArmor profile",
        app_armor,
    ),
    baseline(
        "capabilities_baseline",
        "Capabilities",
        "non-default capabilities",
        default_capabilities,
    ),
    restricted(
        "capabilities_restricted",
        "Capabilities",
        "unrestricted capabilities",
        no_capabilities,
    ),
    baseline(
        "hostNamespaces",
        "Host Namespaces",
        "host namespaces",
        host_namespaces,
    ),
    baseline(
        "hostPathVolumes",
        "HostPath Volumes",
        "hostPath volumes",
        host_paths,
    ),
    baseline("hostPorts", "Host Ports", "hostPort", host_ports),
    baseline(HOST_PROBES, "", "probe or lifecycle host", host_probes),
    baseline(
        "privileged",
        "Privileged Containers",
        "privileged",
        privileged,
    ),
    baseline("procMount", "/proc Mount Type", "procMount", proc_mount),
    restricted(
        "restrictedVolumes",
        "Volume Types",
        "restricted volume types",
        volume_types,
    ),
    restricted(
        "runAsNonRoot",
        "Running as Non-root",
        "runAsNonRoot != true",
        non_root,
    ),
    restricted(
        "runAsUser",
        "Running as Non-root user",
        "runAsUser=0",
        non_root_user,
    ),
    baseline("seLinuxOptions", "SELinux", "seLinuxOptions", se_linux),
    baseline(
        "seccompProfile_baseline",
        "Seccomp",
        "seccompProfile",
        confined_seccomp,
    ),
    restricted(
        "seccompProfile_restricted",
        "Seccomp",
        "seccompProfile",
        required_seccomp,
    ),
    baseline("sysctls", "Sysctls", "forbidden sysctls", sysctls),
    baseline(
        "windowsHostProcess",
        "HostProcess",
        "hostProcess",
        host_process,
    ),
];

const PROFILES: &[Value<'_>] = &[Str("RuntimeDefault"), Str("Localhost")];
const ANY_LIST: Value<'_> = Value::List(&[]);
pub(crate) const DEFAULT_CAPABILITIES: &str = "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT";
pub(crate) const SAFE_VOLUMES: &str =
    "configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret";
/// The allowed sysctls, with the minor version of Kubernetes from which they are.
pub(crate) const SAFE_SYSCTLS: [(u32, &str); 6] = [
    (
        0,
        "kernel.shm_rmid_forced net.ipv4.ip_local_port_range net.ipv4.ip_unprivileged_port_start",
    ),
    (0, "net.ipv4.ping_group_range net.ipv4.tcp_syncookies"),
    (27, "net.ipv4.ip_local_reserved_ports"),
    (29, "net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_intvl"),
    (
        29,
        "net.ipv4.tcp_keepalive_probes net.ipv4.tcp_keepalive_time",
    ),
    (32, "net.ipv4.tcp_rmem net.ipv4.tcp_wmem"),
];

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// The containers that the Linux-only controls apply to.
fn linux_containers<'a>(inspector: &Inspector<'_, 'a>) -> &'a [Holder<'a>] {
    if inspector.minor >= 25 && inspector.pod.spec.str_at(&["os", "name"]) == "windows" {
        &[]
    } else {
        inspector.pod.containers
    }
}

fn escalation(inspector: &mut Inspector<'_, '_>) {
    const FIELD: &str = "securityContext.allowPrivilegeEscalation";
    for container in linux_containers(inspector) {
        match inspector.read(
            container.context,
            &["allowPrivilegeEscalation"],
            Bool(false),
        ) {
            Some(Bool(false)) => {}
            None if container.context.is_null() => {
                inspector.report(*container, FIELD, Wrong::Missing)
            }
            found => inspector.report(*container, FIELD, Wrong::Value(found.unwrap_or(Str("nil")))),
        }
    }
}

/// Reports each seccomp or AppArmor `profile` that is unconfined or has no type.
fn confined(inspector: &mut Inspector<'_, '_>, profile: &str) {
    for holder in inspector.pod.holders() {
        inspector.limit(holder, &[profile, "type"], PROFILES);
        if !holder.context.at(&[profile]).is_null()
            && holder.context.at(&[profile, "type"]).is_null()
        {
            inspector.report(
                holder,
                format_args!("securityContext.{profile}.type"),
                Wrong::Value(Str("")),
            );
        }
    }
}

fn app_armor(inspector: &mut Inspector<'_, '_>) {
    confined(inspector, "appArmorProfile");
    for (key, value) in inspector.pod.annotations.entries() {
        let profile = value.as_str().unwrap_or_default();
        let is_confined =
            matches!(profile, "" | "runtime/default") || profile.starts_with("localhost/");
        if key.starts_with("container.apparmor.security.beta.kubernetes.io/") && !is_confined {
            inspector.report_annotation(key, *value);
        }
    }
}

/// The capabilities in one of a container's two lists that are not `allowed`, sorted and each once.
fn capabilities<'a>(
    inspector: &mut Inspector<'_, 'a>,
    container: &Holder<'a>,
    list: &str,
    allowed: &str,
) -> &'a [Value<'a>] {
    let given = inspector
        .read(container.context, &["capabilities", list], ANY_LIST)
        .unwrap_or_default();
    let mut names = inspector.arena().vec();
    names.extend(
        given
            .items()
            .iter()
            .filter(|name| !name.as_str().is_some_and(|name| is_among(name, allowed)))
            .copied(),
    );
    names.sort_unstable_by_key(|name: &Value<'a>| name.as_str());
    names.dedup();
    names.into_bump_slice()
}

fn added_capabilities<'a>(
    inspector: &mut Inspector<'_, 'a>,
    container: &Holder<'a>,
    allowed: &str,
) {
    if let names @ [_, ..] = capabilities(inspector, container, "add", allowed) {
        inspector.report(
            *container,
            "securityContext.capabilities.add",
            Wrong::Value(Value::List(names)),
        );
    }
}

fn default_capabilities(inspector: &mut Inspector<'_, '_>) {
    for container in inspector.pod.containers {
        added_capabilities(inspector, container, DEFAULT_CAPABILITIES);
    }
}

fn no_capabilities(inspector: &mut Inspector<'_, '_>) {
    const FIELD: &str = "securityContext.capabilities.drop";
    for container in linux_containers(inspector) {
        match capabilities(inspector, container, "drop", "") {
            [] => inspector.report(*container, FIELD, Wrong::Missing),
            names if names.contains(&Str("ALL")) => {}
            names => inspector.report(*container, FIELD, Wrong::Value(Value::List(names))),
        }
        added_capabilities(inspector, container, "NET_BIND_SERVICE");
    }
}

fn host_namespaces(inspector: &mut Inspector<'_, '_>) {
    for field in ["hostNetwork", "hostPID", "hostIPC"] {
        if let Some(shared @ Bool(true)) = inspector.read(inspector.pod.spec, &[field], Bool(false))
        {
            inspector.report(inspector.pod.holder(), field, Wrong::Value(shared));
        }
    }
}

fn host_paths(inspector: &mut Inspector<'_, '_>) {
    for (at, volume) in inspector
        .read(inspector.pod.spec, &["volumes"], ANY_LIST)
        .unwrap_or_default()
        .items()
        .iter()
        .enumerate()
    {
        if !volume.at(&["hostPath"]).is_null() {
            let path = Str(volume.str_at(&["hostPath", "path"]));
            inspector.report(
                inspector.pod.holder(),
                format_args!("volumes[{at}].hostPath"),
                Wrong::Value(path),
            );
        }
    }
}

fn host_ports(inspector: &mut Inspector<'_, '_>) {
    for container in inspector.pod.containers {
        for (at, port) in inspector
            .read(container.value, &["ports"], ANY_LIST)
            .unwrap_or_default()
            .items()
            .iter()
            .enumerate()
        {
            if let Some(number) = inspector
                .read(*port, &["hostPort"], Int(0))
                .filter(|number| *number != Int(0))
            {
                inspector.report(
                    *container,
                    format_args!("ports[{at}].hostPort"),
                    Wrong::Value(number),
                );
            }
        }
    }
}

fn host_probes(inspector: &mut Inspector<'_, '_>) {
    const HANDLERS: [&[&str]; 5] = [
        &["livenessProbe"],
        &["readinessProbe"],
        &["startupProbe"],
        &["lifecycle", "postStart"],
        &["lifecycle", "preStop"],
    ];
    for (container, keys) in inspector
        .pod
        .containers
        .iter()
        .flat_map(|container| HANDLERS.map(|keys| (container, keys)))
    {
        let handler = container.value.at(keys);
        for action in ["httpGet", "tcpSocket"] {
            if let Some(host) = inspector
                .read(handler, &[action, "host"], Str(""))
                .filter(|host| *host != Str(""))
            {
                inspector.report(
                    *container,
                    format_args!("{}.{action}.host", keys.join(".")),
                    Wrong::Value(host),
                );
            }
        }
    }
}

fn privileged(inspector: &mut Inspector<'_, '_>) {
    for container in inspector.pod.containers {
        inspector.limit(*container, &["privileged"], &[Bool(false)]);
    }
}

fn proc_mount(inspector: &mut Inspector<'_, '_>) {
    for container in inspector.pod.containers {
        inspector.limit(*container, &["procMount"], &[Str("Default")]);
    }
}

fn volume_types(inspector: &mut Inspector<'_, '_>) {
    for (at, volume) in inspector
        .pod
        .spec
        .at(&["volumes"])
        .items()
        .iter()
        .enumerate()
    {
        let mut sources = volume
            .entries()
            .iter()
            .filter(|(key, value)| *key != "name" && !value.is_null());
        if !sources
            .clone()
            .any(|(source, _)| is_among(source, SAFE_VOLUMES))
        {
            let source = sources.next().map_or("unknown", |(source, _)| source);
            inspector.report(
                inspector.pod.holder(),
                format_args!("volumes[{at}].{source}"),
                Wrong::Present,
            );
        }
    }
}

fn non_root(inspector: &mut Inspector<'_, '_>) {
    for holder in inspector.pod.holders() {
        inspector.limit(holder, &["runAsNonRoot"], &[Bool(true)]);
    }
    if inspector.pod.holder().context.at(&["runAsNonRoot"]) != Bool(true) {
        for container in inspector
            .pod
            .containers
            .iter()
            .filter(|container| container.context.at(&["runAsNonRoot"]).is_null())
        {
            inspector.report(*container, "securityContext.runAsNonRoot", Wrong::Missing);
        }
    }
}

fn non_root_user(inspector: &mut Inspector<'_, '_>) {
    for holder in inspector.pod.holders() {
        if inspector.read(holder.context, &["runAsUser"], Int(0)) == Some(Int(0)) {
            inspector.report(holder, "securityContext.runAsUser", Wrong::Value(Int(0)));
        }
    }
}

fn se_linux(inspector: &mut Inspector<'_, '_>) {
    let types = [
        "",
        "container_t",
        "container_init_t",
        "container_kvm_t",
        "container_engine_t",
    ]
    .map(Str);
    let types = if inspector.minor >= 31 {
        &types[..]
    } else {
        &types[..4]
    };
    for holder in inspector.pod.holders() {
        for (field, allowed) in [("type", types), ("user", &[Str("")]), ("role", &[Str("")])] {
            inspector.limit(holder, &["seLinuxOptions", field], allowed);
        }
    }
}

fn confined_seccomp(inspector: &mut Inspector<'_, '_>) {
    confined(inspector, "seccompProfile");
}

fn required_seccomp(inspector: &mut Inspector<'_, '_>) {
    let containers = linux_containers(inspector);
    let is_unset = |holder: &Holder<'_>| holder.context.at(&["seccompProfile"]).is_null();
    if !containers.is_empty() {
        confined_seccomp(inspector);
    }
    // A forbidden profile hides those that are missing.
    if !inspector.has_reported() && is_unset(&inspector.pod.holder()) {
        for container in containers.iter().filter(|container| is_unset(container)) {
            inspector.report(
                *container,
                "securityContext.seccompProfile.type",
                Wrong::Missing,
            );
        }
    }
}

fn sysctls(inspector: &mut Inspector<'_, '_>) {
    let pod = inspector.pod.holder();
    for (at, sysctl) in inspector
        .read(pod.context, &["sysctls"], ANY_LIST)
        .unwrap_or_default()
        .items()
        .iter()
        .enumerate()
    {
        let name = sysctl.str_at(&["name"]);
        if !SAFE_SYSCTLS
            .iter()
            .any(|(since, names)| inspector.minor >= *since && is_among(name, names))
        {
            inspector.report(
                pod,
                format_args!("securityContext.sysctls[{at}].name"),
                Wrong::Value(Str(name)),
            );
        }
    }
}

fn host_process(inspector: &mut Inspector<'_, '_>) {
    for holder in inspector.pod.holders() {
        inspector.limit(holder, &["windowsOptions", "hostProcess"], &[Bool(false)]);
    }
}

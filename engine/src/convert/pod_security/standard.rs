//! The controls of the Pod Security Standards.

use super::control::{Control, Holder, fits_any};
use crate::convert::expr::{
    EMPTY_LIST, Expr, FALSE, TRUE, Var, all, and, equal, exists, is_in, not, or, text, texts,
};
use crate::convert::term::Case;
use crate::pod_security::controls::{DEFAULT_CAPABILITIES, Level, SAFE_SYSCTLS, SAFE_VOLUMES};

type Rule = fn(&Control<'_>) -> Expr;

/// Each control's level, name, demand and test. AppArmor's annotations are added apart.
pub(super) const CONTROLS: [(Level, &str, &str, Rule); 18] = [
    (
        Level::Baseline,
        "HostProcess",
        "windowsOptions.hostProcess must not be true",
        |control| {
            control.everywhere(|holder| {
                control.limit(
                    holder,
                    "securityContext.windowsOptions.hostProcess",
                    vec![FALSE],
                )
            })
        },
    ),
    (
        Level::Baseline,
        "Host Namespaces",
        "hostNetwork, hostPID and hostIPC must not be true",
        |control| {
            and(["hostNetwork", "hostPID", "hostIPC"]
                .map(|field| control.limit(&control.pod(), field, vec![FALSE])))
        },
    ),
    (
        Level::Baseline,
        "Privileged Containers",
        "securityContext.privileged must not be true",
        |control| {
            control.containers(|holder| {
                control.limit(holder, "securityContext.privileged", vec![FALSE])
            })
        },
    ),
    (
        Level::Baseline,
        "Capabilities",
        "only the default capabilities may be added",
        |control| control.containers(|holder| control.adds_only(holder, DEFAULT_CAPABILITIES)),
    ),
    (
        Level::Baseline,
        "HostPath Volumes",
        "hostPath volumes are not allowed",
        host_paths,
    ),
    (
        Level::Baseline,
        "Host Ports",
        "hostPort must be unset or 0",
        |control| {
            control.containers(|holder| {
                control.each_item(holder, "ports", "hostPort", |port| {
                    equal(port.value.clone(), Expr::Int(0))
                })
            })
        },
    ),
    (
        Level::Baseline,
        "Host Probes",
        "probes and lifecycle handlers must not set a host",
        host_probes,
    ),
    (
        Level::Baseline,
        "AppArmor",
        "the profile must be RuntimeDefault or Localhost",
        |control| control.confined("appArmorProfile"),
    ),
    (
        Level::Baseline,
        "SELinux",
        "only the container types are allowed, and no user or role",
        se_linux,
    ),
    (
        Level::Baseline,
        "/proc Mount Type",
        "securityContext.procMount must be Default",
        |control| {
            control.containers(|holder| {
                control.limit(holder, "securityContext.procMount", vec![text("Default")])
            })
        },
    ),
    (
        Level::Baseline,
        "Seccomp",
        "the profile must be RuntimeDefault or Localhost",
        |control| control.confined("seccompProfile"),
    ),
    (
        Level::Baseline,
        "Sysctls",
        "only the safe sysctls are allowed",
        |control| {
            let safe = SAFE_SYSCTLS
                .iter()
                .filter(|(since, _)| control.minor >= *since)
                .flat_map(|(_, names)| names.split(' '));
            let safe = texts(safe);
            control.each_item(&control.pod(), "securityContext.sysctls", "name", |name| {
                is_in(name.value.clone(), safe.clone())
            })
        },
    ),
    (
        Level::Restricted,
        "Volume Types",
        "only the restricted volume types are allowed",
        volume_types,
    ),
    (
        Level::Restricted,
        "Privilege Escalation",
        "allowPrivilegeEscalation must be false",
        escalation,
    ),
    (
        Level::Restricted,
        "Running as Non-root",
        "runAsNonRoot must be true",
        non_root,
    ),
    (
        Level::Restricted,
        "Running as Non-root user",
        "runAsUser must not be 0",
        |control| {
            control.everywhere(|holder| {
                control.restrict(holder, "securityContext.runAsUser", |user| {
                    not(equal(user.value.clone(), Expr::Int(0)))
                })
            })
        },
    ),
    (
        Level::Restricted,
        "Seccomp",
        "the Pod or each container must set a profile",
        required_seccomp,
    ),
    (
        Level::Restricted,
        "Capabilities",
        "ALL must be dropped, and only NET_BIND_SERVICE added",
        no_capabilities,
    ),
];

fn host_paths(control: &Control<'_>) -> Expr {
    let volumes = control.spec.field("volumes");
    let volume = Var::new("volume");
    let source = Case::new(volume.read(), volumes.of.item()).field("hostPath");
    let path = source.field("path").or_else(text(""));
    let is_excused = control.is_excused(&control.pod(), "volumes[*].hostPath", &|values| {
        or([
            equal(path.clone(), text("")),
            fits_any(path.clone(), values),
        ])
    });
    all(
        volumes.or_else(EMPTY_LIST),
        &volume,
        or([not(source.when), is_excused]),
    )
}

fn host_probes(control: &Control<'_>) -> Expr {
    let handlers = [
        "livenessProbe",
        "readinessProbe",
        "startupProbe",
        "lifecycle.postStart",
        "lifecycle.preStop",
    ];
    control.containers(|holder| {
        let fields = handlers.iter().flat_map(|handler| {
            ["httpGet", "tcpSocket"].map(|action| format!("{handler}.{action}.host"))
        });
        and(fields.map(|field| control.limit(holder, &field, vec![text("")])))
    })
}

fn se_linux(control: &Control<'_>) -> Expr {
    let mut types = vec!["", "container_t", "container_init_t", "container_kvm_t"];
    types.extend((control.minor >= 31).then_some("container_engine_t"));
    control.everywhere(|holder| {
        and([
            control.limit(
                holder,
                "securityContext.seLinuxOptions.type",
                types.iter().copied().map(text).collect(),
            ),
            control.limit(
                holder,
                "securityContext.seLinuxOptions.user",
                vec![text("")],
            ),
            control.limit(
                holder,
                "securityContext.seLinuxOptions.role",
                vec![text("")],
            ),
        ])
    })
}

fn volume_types(control: &Control<'_>) -> Expr {
    let mut allowed: Vec<_> = SAFE_VOLUMES.split(' ').collect();
    for exclusion in control
        .exclusions
        .iter()
        .filter(|exclusion| exclusion.images.is_empty())
    {
        if exclusion.field.is_empty() {
            return TRUE;
        }
        allowed.extend(exclusion.field.strip_prefix("spec.volumes[*]."));
    }
    let volume = Var::new("volume");
    let source = Var::new("source");
    let is_allowed = exists(volume.read(), &source, is_in(source.read(), texts(allowed)));
    all(
        control.spec.field("volumes").or_else(EMPTY_LIST),
        &volume,
        is_allowed,
    )
}

fn escalation(control: &Control<'_>) -> Expr {
    const FIELD: &str = "securityContext.allowPrivilegeEscalation";
    control.on_linux(control.containers(|holder| {
        let found = holder.value.path(FIELD);
        // Kyverno reports the value `nil` where there is a security context without this field.
        let are_listed = |values: &[String]| {
            let shown = crate::convert::expr::choose(found.when.clone(), text("true"), text("nil"));
            or([
                not(holder.value.field("securityContext").when),
                fits_any(shown, values),
            ])
        };
        or([
            equal(found.or_else(TRUE), FALSE),
            control.is_excused(holder, FIELD, &are_listed),
        ])
    }))
}

fn non_root(control: &Control<'_>) -> Expr {
    const FIELD: &str = "securityContext.runAsNonRoot";
    let each_sets_it = control.containers(|holder| {
        or([
            holder.value.path(FIELD).when,
            control.is_excused(holder, FIELD, &|_| TRUE),
        ])
    });
    let is_set = or([
        equal(control.spec.path(FIELD).or_else(FALSE), TRUE),
        each_sets_it,
    ]);
    and([
        control.everywhere(|holder| control.limit(holder, FIELD, vec![TRUE])),
        is_set,
    ])
}

fn required_seccomp(control: &Control<'_>) -> Expr {
    const PROFILE: &str = "securityContext.seccompProfile";
    let is_excused = |holder: &Holder| {
        control.is_excused(holder, "securityContext.seccompProfile.type", &|_| TRUE)
    };
    let each_sets_it =
        control.containers(|holder| or([holder.value.path(PROFILE).when, is_excused(holder)]));
    // A forbidden profile hides those that are missing, which shows only when it is excused.
    let strict = Control {
        exclusions: Vec::new(),
        ..*control
    };
    let has_forbidden = if control.exclusions.is_empty() {
        FALSE
    } else {
        not(strict.confined("seccompProfile"))
    };
    control.on_linux(or([
        control.spec.path(PROFILE).when,
        each_sets_it,
        has_forbidden,
    ]))
}

fn no_capabilities(control: &Control<'_>) -> Expr {
    const FIELD: &str = "securityContext.capabilities.drop";
    control.on_linux(control.containers(|holder| {
        let dropped = holder.value.path(FIELD).or_else(EMPTY_LIST);
        let are_listed = |values: &[String]| {
            let capability = Var::new("capability");
            all(
                dropped.clone(),
                &capability,
                fits_any(capability.read(), values),
            )
        };
        let drops_all = or([
            is_in(text("ALL"), dropped.clone()),
            control.is_excused(holder, FIELD, &are_listed),
        ]);
        and([drops_all, control.adds_only(holder, "NET_BIND_SERVICE")])
    }))
}

//! Annotations under our prefix that have no effect, each with what to write instead.

use crate::core::{
    mirror::{Reason, Rules, Warning},
    model::{
        BackendAnnotations, Endpoints, Service,
        well_known::{ADDRESSES, INSTANCE, PREFIX, PROBE, ROLE, WHEN_ALL_FAIL, WITH_SELECTOR},
    },
};

const KNOWN: [&str; 5] = [ADDRESSES, PROBE, WHEN_ALL_FAIL, ROLE, WITH_SELECTOR];
const MAX_REMARKS: usize = 5;

/// With the controller's `rules`, it also names the annotations that those leave unread.
pub fn ignored_annotations(service: &Service, endpoints: Option<&Endpoints>, rules: Option<&Rules>) -> Option<Warning> {
    let mut remarks: Vec<String> = Vec::new();
    if let Some(annotations) = &service.backends {
        remarks.extend(annotations.options.iter().filter_map(|(key, _)| unknown_key(key)));
        remarks.extend(obstacle(service, annotations));
        remarks.extend(idle_options(service, annotations));
        remarks.extend(rules.and_then(|rules| missing_flag(annotations, rules)));
    }
    for (key, _) in endpoints.iter().flat_map(|endpoints| endpoints.annotations.iter()) {
        if KNOWN.contains(&key) {
            remarks.push(format!("{key} has no effect on Endpoints. Put it on the Service"));
        }
    }
    if remarks.is_empty() {
        return None;
    }
    remarks.truncate(MAX_REMARKS);
    Some(Warning {
        reason: Reason::AnnotationIgnored,
        message: remarks.join(". "),
    })
}

fn unknown_key(key: &str) -> Option<String> {
    if KNOWN.contains(&key) {
        return None;
    }
    if key == INSTANCE {
        return Some(format!("{INSTANCE} has no effect as an annotation. Make it a label"));
    }
    let name = key.strip_prefix(PREFIX)?.to_ascii_lowercase();
    let known_names = KNOWN.map(|known| known.trim_start_matches(PREFIX));
    let advice = match known_names.iter().find(|known| name.get(..3) == known.get(..3)) {
        Some(similar) => format!("Write {PREFIX}{similar}"),
        None => format!("The names after {PREFIX} are {}", known_names.join(", ")),
    };
    Some(format!("The annotation {key} is unknown. {advice}"))
}

/// What in the Service's spec keeps its addresses or its probe from having an effect.
fn obstacle(service: &Service, annotations: &BackendAnnotations) -> Option<String> {
    let key = match (&annotations.addresses, &annotations.probe) {
        (Some(_), _) => ADDRESSES,
        (None, Some(_)) => PROBE,
        (None, None) => return None,
    };
    if annotations.is_external_name {
        return Some(format!(
            "{key} has no effect on a Service of type ExternalName. Make its type ClusterIP, and put the name \
             into {ADDRESSES}"
        ));
    }
    if !service.has_selector || service.adds_to_selector() {
        return None;
    }
    let advice = if key == ADDRESSES {
        format!("Add {WITH_SELECTOR}: \"true\" to use those addresses beside the Pods, or remove the selector")
    } else {
        "Give its Pods a readinessProbe".into()
    };
    Some(format!(
        "{key} has no effect, because the Service has a selector. {advice}"
    ))
}

fn missing_flag(annotations: &BackendAnnotations, rules: &Rules) -> Option<String> {
    let (key, flag) = if annotations.addresses.is_some() && !rules.declared_addresses {
        (ADDRESSES, "--declared-addresses")
    } else if annotations.probe.is_some() && !rules.probes {
        (PROBE, "--probes")
    } else {
        return None;
    };
    Some(format!("{key} has no effect until the controller is given {flag}"))
}

fn idle_options(service: &Service, annotations: &BackendAnnotations) -> Vec<String> {
    let mut remarks: Vec<String> = Vec::new();
    for key in [WHEN_ALL_FAIL, ROLE] {
        if annotations.options.get(key).is_some() && annotations.probe.is_none() {
            remarks.push(format!("{key} has no effect without a probe. Add {PROBE}"));
        }
    }
    let keeps = annotations.options.get(WHEN_ALL_FAIL).map(str::trim) == Some("keep");
    if keeps && annotations.options.get(ROLE).is_some() {
        remarks.push(format!("{WHEN_ALL_FAIL}: keep has no effect beside {ROLE}. Remove it"));
    }
    match annotations.options.get(WITH_SELECTOR).map(str::trim) {
        None | Some("false") => {}
        Some("true") if service.has_selector && annotations.addresses.is_none() => {
            remarks.push(format!(
                "{WITH_SELECTOR} has no effect without addresses. Add {ADDRESSES}"
            ));
        }
        Some("true") => {}
        Some(_) => remarks.push(format!("{WITH_SELECTOR} has no effect with this value. Write \"true\"")),
    }
    remarks
}

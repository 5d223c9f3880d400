//! Pairs each Endpoints object with its Service, and decides whose faults bear on the output.

use crate::{
    core::model::{
        Key,
        well_known::{ADDRESSES, SERVICE_NAME},
    },
    manifests::reader::{Input, Kind, Manifests, Object},
};
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet, HashSet};

#[derive(Default)]
pub struct Pair {
    pub service: Option<Object>,
    pub endpoints: Option<Object>,
}

pub struct Inventory {
    pub pairs: BTreeMap<Key, Pair>,
    pub notes: Vec<String>,
}

impl Inventory {
    pub fn of(mut input: Input, namespace: Option<&str>, declared_addresses: bool) -> Result<Self> {
        check_namespaces(&mut input.objects, namespace);
        let of_kind = |kind: Kind| input.objects.iter().filter(move |object| object.kind == kind);
        let selecting: HashSet<Key> = of_kind(Kind::Service)
            .filter(|service| service.has_selector)
            .map(|service| service.key.clone())
            .collect();
        let keys: HashSet<Key> = of_kind(Kind::Endpoints)
            .map(|endpoints| endpoints.key.clone())
            .collect();
        let names: HashSet<&str> = keys.iter().map(Key::name).collect();
        let has_sound_object = input.objects.iter().any(|object| object.faults.is_empty());
        let Manifests { objects, mut notes } = input.apply(|object| match object.kind {
            Kind::Endpoints => !selecting.contains(&object.key),
            Kind::Service if !has_sound_object && !object.has_selector => true,
            // Of a document that cannot be parsed, the namespace and the annotations are not known.
            Kind::Service if object.value.is_null() => {
                names.contains(object.key.name()) || (declared_addresses && !object.has_selector)
            }
            Kind::Service if object.key.namespace().is_empty() && names.contains(object.key.name()) => true,
            Kind::Service => keys.contains(&object.key) || (declared_addresses && declares_addresses(object)),
            Kind::EndpointSlice => false,
        })?;

        let mut pairs: BTreeMap<Key, Pair> = BTreeMap::new();
        let mut with_slices: HashSet<Key> = HashSet::new();
        for object in objects {
            match object.kind {
                Kind::Service => pairs
                    .entry(object.key.clone())
                    .or_default()
                    .service
                    .get_or_insert(object),
                Kind::Endpoints => pairs
                    .entry(object.key.clone())
                    .or_default()
                    .endpoints
                    .get_or_insert(object),
                Kind::EndpointSlice => {
                    let service = &object.value["metadata"]["labels"][SERVICE_NAME];
                    with_slices.extend(service.as_str().map(|name| object.key.sibling(name)));
                    continue;
                }
            };
        }
        notes.extend(unpaired(&pairs, &with_slices));
        let declares = pairs
            .values()
            .filter_map(|pair| pair.service.as_ref())
            .any(declares_addresses);
        notes.extend((keys.is_empty() && !declares).then(|| "There are no Endpoints in the input".into()));
        Ok(Self { pairs, notes })
    }
}

pub fn declares_addresses(service: &Object) -> bool {
    service.value["metadata"]["annotations"].get(ADDRESSES).is_some()
}

/// Whether an object without a namespace belongs with its namesake depends on where it is applied.
pub fn check_namespaces(objects: &mut [Object], given: Option<&str>) {
    let present: BTreeSet<(Key, Kind)> = objects.iter().map(|object| (object.key.clone(), object.kind)).collect();
    let partner = |object: &Object| {
        if object.kind == Kind::Service {
            Kind::Endpoints
        } else {
            Kind::Service
        }
    };
    let is_single = |object: &Object| !present.contains(&(object.key.clone(), partner(object)));
    let placed: BTreeMap<(String, Kind), String> = objects
        .iter()
        .filter(|object| !object.key.namespace().is_empty() && is_single(object))
        .map(|object| {
            (
                (object.key.name().into(), object.kind),
                format!("{} at {}", object.key, object.origin),
            )
        })
        .collect();
    for object in objects
        .iter_mut()
        .filter(|object| object.kind != Kind::EndpointSlice && object.faults.is_empty())
    {
        let (origin, kind, name, own) = (
            &object.origin,
            object.kind.name(),
            object.key.name(),
            object.key.namespace(),
        );
        let namesake = placed
            .get(&(name.into(), partner(object)))
            .filter(|_| is_single(object));
        object.faults.extend(match (given, namesake) {
            (Some(given), _) if own != given => Some(format!(
                "{origin}: {kind} {name}: its namespace is {own}, but --namespace is {given}"
            )),
            (None, Some(namesake)) if own.is_empty() => Some(format!(
                "{origin}: {name} has no namespace, so it may or may not go with {namesake}: give one with -n"
            )),
            _ => None,
        });
    }
}

/// A Service that waits for Endpoints, beside Endpoints that no Service has, suggests a slip in a name.
fn unpaired(pairs: &BTreeMap<Key, Pair>, with_slices: &HashSet<Key>) -> Vec<String> {
    let (mut services, mut endpoints): (Vec<String>, Vec<String>) = Default::default();
    for (key, pair) in pairs {
        match (&pair.service, &pair.endpoints) {
            (Some(service), None) => {
                let is_served = service.has_selector || declares_addresses(service) || with_slices.contains(key);
                let waits = !is_served && service.value["spec"]["type"] != "ExternalName";
                services.extend(waits.then(|| format!("The Service {} has no Endpoints in the input", service.name())));
            }
            (None, Some(single)) => endpoints.push(format!(
                "The Endpoints {} have no Service in the input. Only a Service of the same name uses them",
                single.name()
            )),
            _ => {}
        }
    }
    if services.is_empty() || endpoints.is_empty() {
        Vec::new()
    } else {
        [services, endpoints].concat()
    }
}

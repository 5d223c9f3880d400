//! Replays a watch of a namespace's slices, to judge routes after every single write.

use super::*;
use http_body_util::BodyExt;
use std::collections::{BTreeMap, BTreeSet};

/// `service 10.0.0.1 http:80`, with `!` before the IP if it is not ready.
pub type Routes = BTreeSet<String>;

pub fn routes_of<'a>(slices: impl IntoIterator<Item = &'a Value>) -> Routes {
    let mut routes = Routes::new();
    for slice in slices {
        let (service, line) = (text(&slice["metadata"]["labels"][SERVICE_NAME]), summary(slice));
        let (ips, ports) = line.split_once('@').unwrap();
        for ip in ips.split_whitespace() {
            routes.extend(ports.split_whitespace().map(|port| format!("{service} {ip} {port}")));
        }
    }
    routes
}

/// The slices of every manager, from the moment at which it is made.
pub struct RouteWatch {
    site: Site,
    slices: BTreeMap<String, Value>,
    version: String,
}

impl RouteWatch {
    pub fn start(site: &Site) -> Self {
        let list = site
            .plane
            .api
            .call("GET", &collection("endpointslices", &site.namespace), &Value::Null);
        let slices = items(&list["items"])
            .iter()
            .map(|slice| (name(slice).into(), slice.clone()))
            .collect();
        Self {
            site: site.clone(),
            slices,
            version: text(&list["metadata"]["resourceVersion"]).into(),
        }
    }

    pub fn routes(&self) -> Routes {
        routes_of(self.slices.values())
    }

    /// The routes after each write since the last call. A slice of its own marks the present.
    pub fn replay(&mut self) -> Vec<Routes> {
        let marker = format!("barrier-marker-{}", fastrand::u64(..));
        self.site.create(
            "endpointslices",
            json!({"metadata": {"name": marker}, "addressType": "IPv4"}),
        );
        self.site.delete("endpointslices", &marker);
        let path = format!(
            "{}?watch=1&resourceVersion={}",
            collection("endpointslices", &self.site.namespace),
            self.version
        );
        let mut body = RUNTIME
            .block_on(self.site.plane.api.open("GET", &path, Default::default()))
            .unwrap()
            .into_body();
        let (mut pending, mut states) = (Vec::new(), Vec::new());
        loop {
            let Some(end) = pending.iter().position(|byte| *byte == b'\n') else {
                pending.extend(
                    RUNTIME
                        .block_on(body.frame())
                        .expect("the watch ended")
                        .unwrap()
                        .into_data()
                        .unwrap(),
                );
                continue;
            };
            let event: Value = serde_json::from_slice(&Vec::from_iter(pending.drain(..=end))).unwrap();
            let slice = &event["object"];
            self.version = text(&slice["metadata"]["resourceVersion"]).into();
            match text(&event["type"]) {
                "DELETED" if name(slice) == marker => return states,
                _ if name(slice) == marker => continue,
                "DELETED" => _ = self.slices.remove(name(slice)),
                "ADDED" | "MODIFIED" => _ = self.slices.insert(name(slice).into(), slice.clone()),
                _ => panic!("{event}"),
            }
            states.push(self.routes());
        }
    }

    /// Fails if a route that was there at the last call, and is there now, was missing in between.
    /// Returns the number of writes.
    #[track_caller]
    pub fn assert_no_gap(&mut self) -> usize {
        let (before, states) = (self.routes(), self.replay());
        let kept = &before & &self.routes();
        for (index, state) in states.iter().enumerate() {
            assert_eq!(
                &kept - state,
                Routes::new(),
                "missing after write {} of {}",
                index + 1,
                states.len()
            );
        }
        states.len()
    }
}

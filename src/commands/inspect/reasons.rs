//! Why the controller would make each change.

use super::{
    changes::{Field, FieldChange},
    judge::{Mirroring, Objects},
};
use crate::core::{
    mirror::{Rules, SkipReason, Verdict},
    model::{Endpoint, Endpoints, Pairs, well_known::BACKEND_RECORD},
};
use std::collections::{HashMap, HashSet};

pub struct Reasons<'a> {
    rules: &'a Rules,
    endpoints: Option<&'a Endpoints>,
    /// The one reason for everything, if the Service is not mirrored.
    exclusion: Option<String>,
    skipped: HashMap<&'a str, SkipReason>,
    present: HashSet<&'a str>,
    wanted: HashSet<&'a str>,
}

impl<'a> Reasons<'a> {
    pub fn new(mirroring: &'a Mirroring<'a>, objects: &'a Objects) -> Self {
        let ip = |endpoint: &'a Endpoint| endpoint.address.ip_text();
        let mut reasons = Self {
            rules: mirroring.rules,
            endpoints: objects.endpoints.as_ref(),
            exclusion: mirroring.exclusion().map(|exclusion| exclusion.to_string()),
            skipped: HashMap::new(),
            present: mirroring
                .slices
                .iter()
                .flat_map(|slice| &slice.content.endpoints)
                .map(ip)
                .collect(),
            wanted: HashSet::new(),
        };
        if let Verdict::Mirrored(desired) = &mirroring.verdict {
            reasons.skipped.extend(
                desired
                    .skipped
                    .iter()
                    .map(|skipped| (&*skipped.address, skipped.reason)),
            );
            reasons
                .wanted
                .extend(desired.groups.iter().flat_map(|group| &group.endpoints).map(ip));
        }
        reasons
    }

    pub fn of(&self, change: &FieldChange, deletes_slice: bool) -> String {
        if let Some(exclusion) = &self.exclusion {
            return exclusion.clone();
        }
        let (name, is_removed) = (change.name.as_str(), change.after.is_none());
        let input = if self.endpoints.is_some() {
            "the Endpoints"
        } else {
            "the Service"
        };
        let metadata = |kind: &str, additional: &Pairs, copied: Option<&Pairs>| match (
            is_removed,
            copied.is_some_and(|pairs| pairs.get(name).is_some()),
        ) {
            (false, _) if additional.get(name).is_some() => format!("from --additional-{kind}"),
            (false, true) => format!("as on {input}"),
            (false, false) => "set by the controller's options".into(),
            (true, true) => format!("left off by --exclude-{kind}"),
            (true, false) => format!("not on {input}"),
        };
        match change.field {
            Field::Address => self.of_address(change, input),
            _ if deletes_slice => "the slice is not needed".into(),
            Field::Port if is_removed => format!("not a port of these addresses in {input}"),
            Field::Port => format!("a port of these addresses in {input}"),
            Field::Label => metadata(
                "labels",
                &self.rules.additional_labels,
                self.endpoints.map(|it| &it.labels),
            ),
            Field::Annotation if name == BACKEND_RECORD => "the record of lookups and probes".into(),
            Field::Annotation => metadata(
                "annotations",
                &self.rules.additional_annotations,
                self.endpoints.map(|it| &it.annotations),
            ),
            Field::Owner => "set by where the addresses come from".into(),
        }
    }

    fn of_address(&self, change: &FieldChange, input: &str) -> String {
        let ip = change.name.as_str();
        match (&change.before, &change.after, self.skipped.get(ip)) {
            (Some(_), Some(_), _) => format!("as {input} and the options have it"),
            (None, _, _) if self.present.contains(ip) => "moves here, or gets further ports".into(),
            (None, _, _) => format!("in {input}, and in no slice yet"),
            (_, None, Some(reason)) => reason.explanation().into(),
            (_, None, None) if self.wanted.contains(ip) => "belongs in another slice".into(),
            (_, None, None) => format!("not in {input}"),
        }
    }
}
